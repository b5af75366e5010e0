// Giving labels: who gives them, which are known, and a stored sample's label with the way to change it.

import { changes, post, session, tellOtherTabs } from "./api.js";
import { askText, button } from "./controls.js";
import { fill, h } from "./dom.js";
import { dateAndTime } from "./format.js";
import { keep, kept } from "./places.js";
import { labelChip } from "./widgets.js";

/** Tells apart people who share a key. Until they give a name, each browser is one person. */
export function labellerName() {
  if (!kept("labeller")) {
    const tag = crypto.getRandomValues(new Uint16Array(1))[0];
    keep("labeller", `${[...session.identity.name].slice(0, 40).join("")} (browser ${tag})`);
  }
  return kept("labeller");
}

/** One answer, about a `sample_id` or a `prototype`. The reply may have `warnings`. */
export const giveAnswer = ({ path }, answer) =>
  post(`${path}/labels`, { labeller: labellerName(), labels: [answer] });

/** Learned or not. */
export async function knownLabels({ all, path }) {
  const labels = (await all(`${path}/labels`)).map(({ label }) => label);
  return labels.sort(new Intl.Collator("en", { numeric: true }).compare);
}

/** Suggestions for a box. `renew` reads them again. A box works without, so a failure is passed over. */
export function labelList(context, id = "labels") {
  const list = h("datalist", { id });
  const show = (labels) =>
    fill(
      list,
      labels.map((value) => h("option", { value })),
    );
  list.renew = () => knownLabels(context).then(show, () => {});
  list.renew();
  return list;
}

export const saidOfLabel = (label) => `Label ${label ? "saved" : "withdrawn"}. The next update learns that.`;

/** Saves an answer about a stored sample, and shows the outcome wherever a tab has that sample. */
export async function answerAbout(context, id, answer) {
  const reply = await giveAnswer(context, { sample_id: id, ...answer });
  const isKept = answer.action === "keep";
  const now = {
    label: isKept ? answer.expected : answer.label,
    kept: isKept,
    irrelevant: false,
    label_pending: true,
    labelled_by: labellerName(),
    labelled_at: new Date().toISOString(),
    labelled_through: null,
  };
  const detail = { key: `${context.path}/${id}`, now };
  showAnswer({ detail });
  tellOtherTabs("answer", detail);
  return reply;
}

function showAnswer({ detail: { key, now } }) {
  for (const shown of document.querySelectorAll(`[data-sample="${CSS.escape(key)}"]`)) {
    shown.dispatchEvent(new CustomEvent("answered", { detail: now }));
  }
}

changes.addEventListener("answer", showAnswer);

/** A stored sample's label, and the button that gives, changes or withdraws it. `answered` gets each change. */
export function sampleLabel(context, stored, answered) {
  const sample = { ...stored };

  function edit() {
    askText({
      name: "Label this sample",
      label: "Label",
      hint: `${provenance(sample)} Empty withdraws it.`,
      seen: sample.label,
      list: labelList(context, "known-labels"),
      save: (label, expected) => answerAbout(context, sample.id, { label, expected }),
      said: saidOfLabel,
      mayUndo: !sample.irrelevant,
    });
  }

  function draw() {
    const { label, label_pending: isPending, irrelevant, kept: isKept } = sample;
    const none = irrelevant ? "Not relevant" : isPending ? "Withdrawn" : "No label";
    const state = [label == null ? none : isKept && "confirmed", isPending && "pending"].filter(Boolean);
    fill(
      shown,
      label != null && labelChip(label),
      h("small", { title: provenance(sample) }, state.join(", ")),
    );
    change.textContent = label == null ? "Add label" : "Change";
  }

  function onanswered({ detail }) {
    Object.assign(sample, detail);
    draw();
    answered?.(sample);
  }

  const [shown, change] = [h("span.labels"), button("Label", edit, "quiet")];
  draw();
  return h("p.sample-label", { "data-sample": `${context.path}/${sample.id}`, onanswered }, shown, change);
}

function provenance({ label, labelled_by: by, labelled_at: at, labelled_through: prototype }) {
  if (!at) return label == null ? "" : "It came with the sample.";
  const through = prototype == null ? "" : `, through prototype ${prototype}`;
  return `Last set by ${by ?? "someone"}${through}, ${dateAndTime(at)}.`;
}
