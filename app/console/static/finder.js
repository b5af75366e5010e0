// What the map and the tree share: whose name comes first, and the search.

import { isMatch } from "./directory.js";
import { h } from "./dom.js";
import { count, whole } from "./format.js";
import { remembering } from "./places.js";
import { nameOf } from "./widgets.js";

/** Those that people named, then those with a label, and the larger before the smaller. */
export const byPrecedence = (a, b) =>
  (a.name == null) - (b.name == null) || (a.label == null) - (b.label == null) || b.support - a.support;

/** The name that a person gave, or else its label, its suggested name or its id. */
export function captionOf(prototype) {
  const { id, name, label, suggested_name: suggested } = prototype;
  if (name != null) return h("bdi.given", { title: name }, breakable(name));
  if (label == null && suggested != null) return nameOf(prototype);
  return h("bdi", { title: label }, breakable(label ?? `#${id}`));
}

const breakable = (text) => text.split(/(?<=_)/).map((part, at) => [at > 0 && h("wbr"), part]);

/** A search box and its tally. `show` gets the ids that match, or null for no search: at once, and anew. */
export function finder(prototypes, show, value = "") {
  const attributes = { type: "search", placeholder: "Name, label or id", "aria-label": "Find", value };
  const input = remembering("search", h("input", attributes));
  const tally = h("small", { role: "status" });

  function find() {
    const matches = prototypes.filter((prototype) => isMatch(prototype, input.value));
    const [isAsked, all] = [input.value.trim() !== "", count(prototypes.length, "prototype")];
    tally.textContent = isAsked ? `${matches.length ? whole(matches.length) : "None"} of ${all}` : all;
    show(isAsked ? new Set(matches.map(({ id }) => id)) : null);
  }

  input.addEventListener("input", find);
  find();
  return { input, tally };
}
