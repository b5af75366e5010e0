import { may, patch, remove, replacing } from "../api.js";
import { button, paged, savedInput } from "../controls.js";
import { fill, h } from "../dom.js";
import { count } from "../format.js";
import { labelList } from "../labelling.js";
import { learnButton } from "../learning.js";
import { drivenBy, freshen, live } from "../live.js";
import { explained, portrait, scoreInWords } from "../novelty.js";
import { remembering } from "../places.js";
import { circumstances } from "../samples.js";
import { postpone, settle } from "../saving.js";
import { badge, empty, heading, nameOf, notice, select } from "../widgets.js";

const PAGE = 48;
const SHOWN = [
  ["true", "Flagged as novel"],
  ["", "All that an update learns"],
];

export async function review(context) {
  const { all, get, model, path, refresh } = context;
  const prototypes = model.active_version ? await all(`${path}/prototypes`) : [];
  const which = remembering("which", select(SHOWN, { "aria-label": "Show" }));
  const thresholds = new Map();
  const shared = {
    byId: new Map(prototypes.map((each) => [each.id, each])),
    labels: labelList(context),
    leaving: new Set(), // discarded on the screen, and not yet in the service
    discarded: new Set(),
    /** It is the same for all that one version scored. A pruned version has none. */
    thresholdOf({ sample, version }) {
      if (!thresholds.has(version)) {
        const reply = explained(context, sample, version).catch(() => ({}));
        thresholds.set(
          version,
          reply.then((each) => each.novelty_threshold),
        );
      }
      return thresholds.get(version);
    },
  };

  async function load() {
    const [{ captured_rows: stored }, familiar] = await Promise.all([
      get(path),
      get(`${path}/captures`, { novel: false, limit: 1 }),
    ]);
    const captured = stored - shared.leaving.size;
    const isChanged = captured !== model.captured_rows - shared.discarded.size;
    return { captured, isChanged, hasFamiliar: familiar.items.length > 0 };
  }

  function top({ captured, isChanged, hasFamiliar }) {
    const text = hasFamiliar ? "An update learns them all, the familiar ones too." : "An update learns them.";
    return [
      captured
        ? heading("Review", `${count(captured, "sample")} captured. ${text}`, learnButton(context))
        : heading("Review", "Samples that the model flagged as novel while scoring."),
      isChanged &&
        notice("info", "Samples have come or gone since this list was made.", button("Look again", refresh)),
    ];
  }

  function showAll() {
    which.value = "";
    which.dispatchEvent(new Event("input"));
  }

  async function list({ get }) {
    const fetchPage = (cursor) => get(`${path}/captures`, { novel: which.value, limit: PAGE, cursor });
    await settle(); // or a sample that is being discarded would be listed again
    const first = await fetchPage();
    const hidden =
      which.value && !first.next && model.captured_rows - shared.discarded.size - first.items.length;
    const rest =
      hidden > 0 &&
      notice("plain", `Not shown: ${count(hidden, "familiar sample")}.`, button("Show all", showAll));
    const draw = (capture) => card(context, capture, shared);
    if (first.items.length)
      return [await paged("captures", h(`ul.cards.${model.input.kind}`), fetchPage, draw, first), rest];
    if (model.settings.capture)
      return [empty("Nothing novel so far", "Flagged samples appear here soon after they are scored."), rest];
    const turnOn = () => patch(path, { settings: { capture: true } }).then(refresh);
    const text =
      "With it on, the model keeps the strangest samples that it scores, and a fair sample of the rest.";
    return [
      empty("Capture is off", text, may("admin") && button("Turn capture on", turnOn, "primary")),
      rest,
    ];
  }

  return [
    await live(context, load, top),
    (model.settings.capture || model.captured_rows > 0) && h(".row", which),
    drivenBy(context, [which], list),
    shared.labels,
  ];
}

function card(context, capture, { byId, labels, leaving, discarded, thresholdOf }) {
  const { href, path } = context;
  const address = `${path}/captures/${capture.id}`;

  function discard() {
    const place = new Text();
    const siblings = [element.nextElementSibling, element.previousElementSibling];
    siblings.find(Boolean)?.querySelector("input").focus();
    element.replaceWith(place);
    leaving.add(capture);
    discarded.add(capture);
    freshen();

    async function work() {
      await remove(address).finally(() => leaving.delete(capture));
      discarded.add(capture); // again, if a first try failed
      element.remove();
    }

    function restore() {
      place.replaceWith(element);
      leaving.delete(capture);
      discarded.delete(capture);
      freshen();
    }

    postpone({ text: "Discarding the sample.", lead: "The sample wasn't discarded.", work, restore });
  }

  const replace = replacing(capture.label, (label, expected) => patch(address, { label, expected }));
  const save = (value) => replace(value || null).finally(labels.renew);
  const label = {
    value: capture.label ?? "",
    list: labels.id,
    maxlength: 256,
    placeholder: "Label (optional)",
  };
  const score = h("small", scoreInWords(capture.novelty_score));
  thresholdOf(capture).then((threshold) => fill(score, scoreInWords(capture.novelty_score, threshold)));
  const element = h(
    "li.card.capture",
    { "data-key": capture.id },
    portrait(context, capture),
    h(
      ".facts",
      h("p.labels", capture.is_novel ? badge("Novel", "warn") : badge("Familiar"), score),
      h("p.muted.clip", "Near ", nameOf(byId.get(capture.prototype) ?? { id: capture.prototype })),
      circumstances(capture),
      savedInput("Label", label, save),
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
