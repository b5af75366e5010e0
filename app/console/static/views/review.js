import { may, patch, remove } from "../api.js";
import { button, paged, savedInput } from "../controls.js";
import { h } from "../dom.js";
import { knownLabels, labelList } from "../editing.js";
import { count, number } from "../format.js";
import { learnButton } from "../learning.js";
import { drivenBy, freshen, live } from "../live.js";
import { remembering } from "../places.js";
import { circumstances, sampleView } from "../samples.js";
import { postpone } from "../saving.js";
import { badge, empty, heading, nameOf, select } from "../widgets.js";

const PAGE = 48;
const SHOWN = [
  ["true", "Flagged as novel"],
  ["", "All that an update learns"],
];

export async function review(context) {
  const { all, get, model, path, refresh } = context;
  const prototypes = model.active_version ? await all(`${path}/prototypes`) : [];
  const byId = new Map(prototypes.map((each) => [each.id, each]));
  const which = remembering("which", select(SHOWN, { "aria-label": "Show" }));
  const leaving = new Set(); // discarded on the screen, and not yet in the service

  function top(captured) {
    const text = `${count(captured, "sample")} captured. An update learns all, novel or not.`;
    if (!captured) return heading("Review", "Samples that the model flagged as novel while scoring.");
    return heading("Review", text, learnButton(context));
  }

  async function list({ get }) {
    const fetchPage = (cursor) => get(`${path}/captures`, { novel: which.value, limit: PAGE, cursor });
    const first = await fetchPage();
    const draw = (capture) => card(context, capture, byId, leaving);
    if (first.items.length)
      return paged("captures", h(`ul.cards.${model.input.kind}`), fetchPage, draw, first);
    if (model.settings.capture) {
      return empty(
        "Nothing novel so far",
        "Flagged samples appear here soon after they are scored.",
        button("Look again", refresh),
      );
    }
    const turnOn = () => patch(path, { settings: { capture: true } }).then(refresh);
    const text =
      "With it on, the model keeps the strangest samples that it scores, and a fair sample of the rest.";
    return empty("Capture is off", text, may("admin") && button("Turn capture on", turnOn, "primary"));
  }

  return [
    await live(context, async () => (await get(path)).captured_rows - leaving.size, top),
    (model.settings.capture || model.captured_rows > 0) && h(".row", which),
    drivenBy(context, [which], list),
    labelList(knownLabels(prototypes)),
  ];
}

function card({ href, model, path }, capture, byId, leaving) {
  const address = `${path}/captures/${capture.id}`;

  function discard() {
    const place = new Text();
    const siblings = [element.nextElementSibling, element.previousElementSibling];
    siblings.find(Boolean)?.querySelector("input").focus();
    element.replaceWith(place);
    leaving.add(capture);
    freshen();

    async function work() {
      await remove(address).finally(() => leaving.delete(capture));
      element.remove();
    }

    function restore() {
      place.replaceWith(element);
      leaving.delete(capture);
      freshen();
    }

    postpone({ text: "Discarding the sample.", lead: "The sample wasn't discarded.", work, restore });
  }

  const label = {
    value: capture.label ?? "",
    list: "labels",
    maxlength: 256,
    placeholder: "Label (optional)",
  };
  const score = number(capture.novelty_score);
  const element = h(
    "li.card.capture",
    { "data-key": capture.id },
    h(`.portrait.${model.input.kind}`, sampleView(model.input, capture.sample, { brief: true })),
    h(
      ".facts",
      h("p", capture.is_novel ? badge(`Novelty ${score}`, "warn") : badge(`Familiar, novelty ${score}`)),
      h("p.muted.clip", "Near ", nameOf(byId.get(capture.prototype) ?? { id: capture.prototype })),
      circumstances(capture),
      savedInput("Label", label, (value) => patch(address, { label: value || null })),
    ),
    h(
      ".tools",
      h("a.button.quiet", { href: href("try", { capture: capture.id }) }, "Explain"),
      h("a.button.quiet", { href: href("similar", { capture: capture.id }) }, "Similar"),
      may("admin") && button("Discard", discard, "quiet"),
    ),
  );
  return element;
}
