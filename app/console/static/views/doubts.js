import { post } from "../api.js";
import { button, paged } from "../controls.js";
import { h } from "../dom.js";
import { percent } from "../format.js";
import { answerAbout, saidOfLabel } from "../labelling.js";
import { cardList, memberCard } from "../members.js";
import { announce } from "../saving.js";
import { empty, heading, labelChip, when } from "../widgets.js";
import { runWithProgress } from "./jobs.js";

const PAGE = 24;

export async function doubts(context) {
  const { get, path, refresh } = context;
  const fetchPage = (cursor) => get(`${path}/doubts`, { limit: PAGE, cursor });
  const first = await fetchPage();
  const working = h("div");
  const check = () => runWithProgress(context, working, post(`${path}/doubts`)).then(refresh);
  const about = "Labels that the other samples contradict, the most doubtful first.";
  const top = heading(
    "Doubts",
    [about, first.checked_at && [" Checked ", when(first.checked_at), "."]],
    button(first.checked_at ? "Check again" : "Check the labels", check, "primary"),
  );
  const none = first.checked_at
    ? empty("No label looks doubtful", "Any that the last check found has been changed or kept.")
    : empty("Not checked yet", "A check judges each stored label by the other samples alone.");
  const draw = (doubt) => card(context, doubt);
  return [
    top,
    working,
    first.items.length ? await paged("doubts", cardList(context), fetchPage, draw, first) : none,
  ];
}

/** A settled one stays in its place, so that no other slides under the pointer. */
function card(context, doubt) {
  const { sample_id: id, label, suggested, confidence } = doubt;

  async function settleWith(answer, now, text) {
    await answerAbout(context, id, { ...answer, expected: label });
    element.querySelector(".sample-label button").focus();
    announce(text, () => answerAbout(context, id, { label, expected: now }));
  }

  const choices = h(
    ".row.tight",
    button("Use theirs", () => settleWith({ label: suggested }, suggested, saidOfLabel(suggested))),
    button("Keep this label", () =>
      settleWith({ action: "keep" }, label, "Label kept. It won't be doubted again."),
    ),
  );
  const others = h(
    "p.labels",
    h("small", "Others say"),
    labelChip(suggested),
    h("small", percent(confidence)),
  );
  const answered = (now) => (choices.hidden = now.kept || now.label !== label);
  const element = memberCard(context, { ...doubt, id }, null, answered);
  element.querySelector(".sample-label").after(others, choices);
  return element;
}
