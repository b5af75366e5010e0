import { may } from "../api.js";
import { button } from "../controls.js";
import { isMatch } from "../directory.js";
import { fill, h } from "../dom.js";
import { editButtons, merge } from "../editing.js";
import { count, percent, title } from "../format.js";
import { live } from "../live.js";
import { remembering } from "../places.js";
import { Portraits } from "../portraits.js";
import { badge, empty, heading, labelChip, nameOf, select } from "../widgets.js";

const collator = new Intl.Collator("en", { numeric: true });
const ORDERS = {
  "Newest first": (a, b) => b.created_in - a.created_in || b.support - a.support,
  "Largest first": (a, b) => b.support - a.support,
  "Smallest first": (a, b) => a.support - b.support,
  "By name": (a, b) => !a.name - !b.name || collator.compare(title(a), title(b)),
  "By label": (a, b) => !a.label - !b.label || collator.compare(a.label, b.label),
};

const saidOf = ({ name, pending_label, pending_withdrawal }) => ({ name, pending_label, pending_withdrawal });

export async function prototypes(context) {
  const { all, path, version } = context;
  const items = await all(`${path}/prototypes`, { version });
  const describers = new Map();
  let isFirst = true;

  /** Within a version, only what people say of its prototypes can change. */
  async function load() {
    const now = isFirst ? items : await all(`${path}/prototypes`, { version });
    isFirst = false;
    return now.map(saidOf);
  }

  function update(said) {
    items.forEach((item, at) => {
      if (JSON.stringify(saidOf(item)) === JSON.stringify(said[at])) return;
      Object.assign(item, said[at]);
      describers.get(item)();
    });
  }

  const total = items.reduce((sum, { support }) => sum + support, 0);
  // After a first training everything is new, which says nothing.
  const hasOld = items.some((item) => item.created_in < version);
  const isNew = (item) => hasOld && item.created_in === version;
  const portraits = new Portraits(context);
  const chosen = new Set();
  const mergeBar = h(".selection", { hidden: true });

  function choose(item, isChosen) {
    chosen[isChosen ? "add" : "delete"](item);
    mergeBar.hidden = !chosen.size;
    fill(
      mergeBar,
      h("span", chosen.size > 1 ? `${chosen.size} selected` : "Select another to merge with"),
      button("Clear", () => grid.querySelectorAll(":checked").forEach((box) => box.click()), "quiet"),
      button("Merge", () => merge(context, [...chosen]), "primary", { disabled: chosen.size < 2 }),
    );
  }

  function card(item) {
    const [text, tools] = [h(".facts"), h(".tools")];

    function describe() {
      const focused = [...tools.children].indexOf(lastPressed);
      fill(text, facts(context, item, total));
      fill(tools, editButtons(context, item, describe, "quiet"));
      // The dialog hands the focus back to a button that is gone by then.
      if (focused >= 0) setTimeout(() => tools.children[focused].focus());
    }

    describe();
    describers.set(item, describe);
    const onchange = (event) => choose(item, event.target.checked);
    const mayMerge = may("admin") && context.isActive && items.length > 1;
    return h(
      "li.card.prototype",
      { "data-key": item.id },
      portraits.large(item),
      text,
      isNew(item) && badge("New", "info"),
      mayMerge && h("input", { type: "checkbox", "aria-label": `Select prototype ${item.id}`, onchange }),
      tools,
    );
  }

  let lastPressed = null;
  const cards = new Map(items.map((item) => [item, card(item)]));
  const grid = h(`ul.cards.${context.model.input.kind}`, {
    onclick: (event) => (lastPressed = event.target),
  });
  const nothing = empty("No prototype matches", "Try another name, label, word or id.");

  const box = h("input", { type: "search", placeholder: "Name, label, word or id", "aria-label": "Find" });
  const search = remembering("search", box);
  const orders = Object.keys(ORDERS).map((order) => [order, order]);
  const order = remembering("order", select(orders, { "aria-label": "Order", onchange: sort }));
  let [shown, fetching] = [new Map(), null];

  /** Names and labels are at hand. What the portraits show is fetched for the first search. */
  async function find() {
    filter();
    if (!search.value) return;
    shown = await (fetching ??= portraits.texts()).catch(() => {
      fetching = null;
      return shown;
    });
    filter();
  }

  function sort() {
    fill(grid, ...items.toSorted(ORDERS[order.value]).map((item) => cards.get(item)));
  }

  function filter() {
    for (const [item, element] of cards) element.hidden = !isMatch(item, search.value, shown.get(item.id));
    nothing.hidden = [...cards.values()].some((element) => !element.hidden);
  }

  sort();
  search.addEventListener("input", find);
  await find();
  const added = items.filter(isNew).length;
  const summary = `${count(items.length, "kind")} in ${count(total, "sample")}`;
  return [
    heading("Prototypes", added ? `${summary}, ${added} new in version ${version}` : summary, search, order),
    grid,
    nothing,
    mergeBar,
    await live(context, load, update, { tag: ".notices" }),
  ];
}

function facts({ within }, item, total) {
  return [
    h(
      "h2",
      h("a.cover", { href: within(`prototypes/${item.id}`) }, nameOf(item)),
      (item.name ?? item.suggested_name) && h("small", `#${item.id}`),
    ),
    h("p.muted", `${count(item.support, "sample")} · ${percent(item.support / (total || 1))}`),
    h("p.labels", labelsOf(item)),
  ];
}

export function labelsOf({ label, labels, pending_label: pending, pending_withdrawal: isWithdrawn }) {
  if (isWithdrawn && label != null) return [h("s", labelChip(label)), h("small", "withdrawn, pending")];
  if (pending != null) return [labelChip(pending), h("small", "pending")];
  return label == null ? h("small", "No label") : [labelChip(label), h("small", percent(labels[label]))];
}
