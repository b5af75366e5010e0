// The changes that people make to prototypes: rename, label, split and merge.

import { may, patch } from "./api.js";
import { askText, button } from "./controls.js";
import { count, title } from "./format.js";
import { giveAnswer, labelList, saidOfLabel } from "./labelling.js";
import { askToReplace } from "./losses.js";

/** The buttons that this key may use. `changed` is called once `prototype` holds its new name or label. */
export function editButtons(context, prototype, changed, look) {
  const make = (verb, work) =>
    button(verb, () => work(context, prototype, changed), look, {
      "aria-label": `${verb} ${title(prototype)}`,
    });
  return [
    may("write") && make("Rename", rename),
    may("write") && context.isActive && make("Label", relabel),
    may("admin") && context.isActive && make("Split", split),
  ];
}

function rename({ path, version }, prototype, changed) {
  async function save(name, expected) {
    prototype.name = (
      await patch(`${path}/prototypes/${prototype.id}`, { name, expected }, { version })
    ).name;
    changed();
  }

  askText({
    name: `Rename prototype ${prototype.id}`,
    label: "Name",
    hint: "It shows in every answer, and in every version. Empty removes it.",
    seen: prototype.name,
    offered: prototype.name ?? prototype.suggested_name,
    save,
    said: (name) => (name ? "Name saved." : "Name removed."),
  });
}

function relabel(context, prototype, changed) {
  const isPending = prototype.pending_label != null || prototype.pending_withdrawal;

  async function save(label, expected) {
    const reply = await giveAnswer(context, { prototype: prototype.id, label, expected });
    Object.assign(prototype, { pending_label: label, pending_withdrawal: label == null });
    changed();
    return reply;
  }

  askText({
    name: `Label ${title(prototype)}`,
    label: "Label",
    hint: `For all ${count(prototype.support, "sample")}. Empty withdraws it.`,
    seen: isPending ? prototype.pending_label : prototype.label,
    list: labelList(context, "known-labels"),
    save,
    said: saidOfLabel,
    // Giving a mixed prototype its main label again would overrule the others.
    mayUndo: isPending || Object.keys(prototype.labels).length < 2,
  });
}

const split = (context, prototype) =>
  askToReplace(context, {
    kind: "grow",
    body: { prototype: prototype.id },
    prototypes: [prototype.id],
    name: `Split ${title(prototype)}?`,
    text: "Its parts get new ids in a new version, and the other prototypes stay.",
    verb: "Split",
  });

export function merge(context, chosen) {
  const names = chosen.slice(0, 6).map(title).join(", ") + (chosen.length > 6 ? " and the rest" : "");
  const prototypes = chosen.map(({ id }) => id);
  return askToReplace(context, {
    kind: "merge",
    body: { prototypes },
    prototypes,
    name: `Merge ${chosen.length} prototypes?`,
    text: `${names} become one, with a new id, in a new version.`,
    verb: "Merge",
  });
}
