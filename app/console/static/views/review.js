import { may, patch, remove } from "../api.js";
import { h } from "../dom.js";
import { knownLabels, labelList } from "../editing.js";
import { count, number, title } from "../format.js";
import { learnButton } from "../learning.js";
import { sampleView } from "../samples.js";
import { badge, button, empty, heading, toast } from "../widgets.js";

const PAGE = 48;

export async function review(context) {
  const { all, get, model, path, refresh } = context;
  const fetchPage = (cursor) => get(`${path}/captures`, { novel: true, limit: PAGE, cursor });
  let page = await fetchPage();
  const top = heading(
    "Review",
    model.captured_rows
      ? `${count(model.captured_rows, "sample")} captured. Those flagged as novel are shown; an update learns all.`
      : "Samples that the model flagged as novel while scoring.",
    model.captured_rows > 0 && learnButton(context),
  );
  if (!page.items.length && !model.settings.capture) {
    const turnOn = () => patch(path, { settings: { capture: true } }).then(refresh);
    const text =
      "With it on, the model keeps the strangest samples that it scores, and a fair sample of the rest.";
    return [top, empty("Capture is off", text, may("admin") && button("Turn capture on", turnOn, "primary"))];
  }
  if (!page.items.length) {
    return [
      top,
      empty(
        "Nothing novel so far",
        "Flagged samples appear here soon after they are scored.",
        button("Look again", refresh),
      ),
    ];
  }

  const prototypes = await all(`${path}/prototypes`);
  const byId = new Map(prototypes.map((each) => [each.id, each]));
  const cards = () => page.items.map((capture) => card(context, capture, byId));
  const grid = h(`ul.cards.${model.input.kind}`, cards());

  async function extend() {
    page = await fetchPage(page.next);
    grid.append(...cards());
    more.hidden = !page.next;
  }

  const more = button("Show more", extend, "more", { hidden: !page.next });
  return [top, grid, more, labelList(knownLabels(prototypes))];
}

function card({ href, model, path }, capture, byId) {
  const address = `${path}/captures/${capture.id}`;

  async function onchange({ target }) {
    try {
      await patch(address, { label: target.value.trim() || null });
      toast("Label saved.");
    } catch (error) {
      toast(error.message, "bad");
    }
  }

  async function discard() {
    await remove(address);
    (element.nextSibling ?? element.previousSibling)?.querySelector("input").focus();
    element.remove();
  }

  const label = {
    value: capture.label ?? "",
    list: "labels",
    maxlength: 256,
    placeholder: "Label (optional)",
  };
  const element = h(
    "li.card.capture",
    h(`.portrait.${model.input.kind}`, sampleView(model.input, capture.sample, { brief: true })),
    h(
      ".facts",
      h("p", badge(`Novelty ${number(capture.novelty_score)}`, "warn")),
      h("p.muted.clip", "Near ", h("bdi", title(byId.get(capture.prototype) ?? { id: capture.prototype }))),
      h("input", { ...label, "aria-label": "Label", onchange }),
    ),
    h(
      ".tools",
      h("a.button.quiet", { href: href("try", { capture: capture.id }) }, "Explain"),
      may("admin") && button("Discard", discard, "quiet"),
    ),
  );
  return element;
}
