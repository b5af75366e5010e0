// Names prototypes by their ids, for the parts that the console and a written report both draw.

import { h } from "./dom.js";
import { colour, LOCAL_ZONE, title } from "./format.js";
import { labelChip, nameOf } from "./widgets.js";

/**
 * `prototypes` are the current ones. `link` draws one of them, and `samples` gives the address of the stored
 * samples that a query picks. A report has neither.
 */
export function directoryOf({ input, prototypes, zone = LOCAL_ZONE, link, samples = () => null }) {
  const byId = new Map(prototypes.map((prototype) => [prototype.id, prototype]));
  const name = (id) => (byId.has(id) ? nameOf(byId.get(id)) : h("bdi.clip", `Earlier prototype ${id}`));
  const plain = (id) => h("span.named", h("span.dot", { style: { "--tint": colour(id) } }), name(id));
  return {
    input,
    zone,
    samples,
    name,
    label: (id) => byId.get(id)?.label != null && labelChip(byId.get(id).label),
    link: (id) => (link && byId.has(id) ? link(byId.get(id)) : plain(id)),
    matches: (id, text) => isMatch(byId.get(id) ?? { id }, text),
  };
}

/** Whether a search finds the prototype: by its id, or in its name, its label or some `more` text. */
export function isMatch(prototype, search, more) {
  const wanted = search.trim().toLowerCase();
  const texts = [title(prototype), prototype.label, prototype.pending_label, more];
  if (/^#\d+$/.test(wanted)) return wanted === `#${prototype.id}`;
  return wanted === `${prototype.id}` || texts.some((text) => text?.toLowerCase().includes(wanted));
}
