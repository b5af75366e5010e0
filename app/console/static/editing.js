// The changes that people make to prototypes: rename, label, split and merge.

import { may, patch, post } from "./api.js";
import { ask, button } from "./controls.js";
import { h } from "./dom.js";
import { count, title } from "./format.js";
import { startJob } from "./learning.js";
import { announce } from "./saving.js";
import { field } from "./widgets.js";

export function knownLabels(prototypes) {
  const labels = prototypes.flatMap((one) => [...Object.keys(one.labels), one.pending_label ?? []].flat());
  return [...new Set(labels)].sort(new Intl.Collator("en", { numeric: true }).compare);
}

export const labelList = (labels) =>
  h("datalist", { id: "labels" }, ...labels.map((value) => h("option", { value })));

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
  const input = h("input", {
    value: prototype.name ?? prototype.suggested_name ?? "",
    maxlength: 256,
    autocomplete: "off",
  });

  async function save(name) {
    prototype.name = (await patch(`${path}/prototypes/${prototype.id}`, { name }, { version })).name;
    changed();
  }

  ask({
    name: `Rename prototype ${prototype.id}`,
    fields: field("Name", input, "It shows in every answer, and in every version. Empty removes it."),
    verb: "Save",
    async submit() {
      const before = prototype.name;
      await save(input.value);
      announce(prototype.name ? "Name saved." : "Name removed.", () => save(before ?? ""));
    },
  });
  input.select();
}

function relabel({ path }, prototype, changed) {
  const value = prototype.pending_label ?? prototype.label ?? "";
  const input = h("input", { value, maxlength: 256, autocomplete: "off", list: "labels" });
  ask({
    name: `Label ${title(prototype)}`,
    fields: field("Label", input, `For all ${count(prototype.support, "sample")}. Empty withdraws it.`),
    verb: "Save",
    async submit() {
      const label = input.value.trim() || null;
      await post(`${path}/labels`, { labels: [{ prototype: prototype.id, label }] });
      prototype.pending_label = label;
      changed();
      announce(`Label ${label ? "saved" : "withdrawn"}. The next update learns that.`);
    },
  });
  input.select();
}

function split(context, prototype) {
  ask({
    name: `Split ${title(prototype)}?`,
    text: "Its parts get new ids in a new version. The other prototypes stay, and you can roll back.",
    verb: "Split",
    submit: () => startJob(context, "grow", { prototype: prototype.id }),
  });
}

export function merge(context, prototypes) {
  const names = prototypes.slice(0, 6).map(title).join(", ") + (prototypes.length > 6 ? " and the rest" : "");
  ask({
    name: `Merge ${prototypes.length} prototypes?`,
    text: `${names} become one, with a new id, in a new version. You can roll back.`,
    verb: "Merge",
    submit: () => startJob(context, "merge", { prototypes: prototypes.map(({ id }) => id) }),
  });
}
