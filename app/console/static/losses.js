// What an action would take, said before it is done.

import { ask } from "./controls.js";
import { h } from "./dom.js";
import { count, whole } from "./format.js";
import { startJob, wayBack } from "./learning.js";
import { labelChip } from "./widgets.js";

const LISTED = 12;
const BATCHES_AT_ONCE = 200; // what fits in an address
const FATES = {
  lost: "Names that would be lost",
  uncertain: "Names that pass on only if one new prototype takes their samples",
  kept: "Names that pass on",
};

function chips(lead, texts) {
  const rest = texts.length > LISTED && h("small", `and ${whole(texts.length - LISTED)} more`);
  return (
    texts.length > 0 &&
    h(".stack.tight", h("small", lead), h(".row.tight", texts.slice(0, LISTED).map(labelChip), rest))
  );
}

/** Asks before a job that retires prototypes, with what would become of people's names and labels. */
export async function askToReplace(context, { kind, body, prototypes, name, text, verb }) {
  const { get, path } = context;
  const [model, { names, labels }] = await Promise.all([
    get(path),
    get(`${path}/losses`, { action: kind, prototype: prototypes }),
  ]);
  const isFinal = model.settings.keep_versions === 0;
  const namesThatAre = (wanted) => names.filter(({ fate }) => fate === wanted).map((each) => each.name);
  ask({
    name,
    text: `${text} ${wayBack(model)}`,
    fields: [
      Object.entries(FATES).map(([fate, lead]) => chips(lead, namesThatAre(fate))),
      chips("Labels of whole prototypes that would be lost", [
        ...new Set(labels.flatMap(({ label }) => label ?? [])),
      ]),
    ],
    verb,
    look: isFinal || namesThatAre("lost").length ? "danger" : "primary",
    submit: () => startJob(context, kind, body),
  });
}

/** What the model has yet to learn of these batches, as "3 labels and 60 samples". Empty if nothing. */
export async function unlearnedIn({ get, path }, batches) {
  let [labels, rows] = [0, 0];
  for (let start = 0; start < batches.length; start += BATCHES_AT_ONCE) {
    const batch = batches.slice(start, start + BATCHES_AT_ONCE).map(({ id }) => id);
    const losses = await get(`${path}/losses`, { action: "erase", batch });
    labels += losses.unlearned_labels;
    rows += losses.unlearned_rows;
  }
  return [labels && count(labels, "label"), rows && count(rows, "sample")].filter(Boolean).join(" and ");
}
