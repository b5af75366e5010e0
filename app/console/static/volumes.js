// Volumes over time: a chart of the leading prototypes, and a table of all.

import { STEPS } from "./calendar.js";
import { fill, h } from "./dom.js";
import { colour, count, percent, whole } from "./format.js";
import { recall, remember, remembering } from "./places.js";
import { sparkline, timeline } from "./timeline.js";
import { longTable, notice, select } from "./widgets.js";

const COLOURED = 8;
const FEWEST_PERIODS = 12;
const [ALL, REST] = ["var(--accent)", "var(--edge)"];
const VOLUME_ORDERS = {
  "Largest first": (row) => row.total,
  "Growing most": (row) => (row.lately - row.expected) / Math.sqrt(row.expected + 1),
  "Shrinking most": (row) => (row.expected - row.lately) / Math.sqrt(row.expected + 1),
  "Most novel": (row) => sum(row.novel),
};

const sum = (values) => values.reduce((total, value) => total + value, 0);
const addUp = (rows, field, periods) => periods.map((_, at) => sum(rows.map((row) => row[field][at])));

/** Says so if the service has not yet placed every stored sample. */
export function behindNotice({ behind, stalled }) {
  return (
    behind &&
    notice(
      stalled ? "warn" : "info",
      `Some stored samples are not counted yet. ${stalled ?? "That takes a moment."}`,
    )
  );
}

/** Radio buttons for the step, with a `value`. */
export function stepChoice(usual) {
  const chosen = recall("step", usual);
  const option = ([value, { name }]) =>
    h("label", h("input", { type: "radio", name: "step", value, checked: value === chosen }), name);
  const oninput = ({ target }) => target.value && remember("step", (group.value = target.value));
  const group = h(
    ".segments",
    { role: "radiogroup", "aria-label": "Count by", oninput },
    Object.entries(STEPS).map(option),
  );
  return Object.assign(group, { value: chosen });
}

/** One row of counts for each prototype, without the empty periods before the first sample. */
function tally({ periods, indexOf }, items) {
  const placed = items.map((item) => [indexOf(item.start), item]).filter(([at]) => periods[at]);
  const skipped = placed.reduce((least, [at]) => Math.min(least, at), periods.length - FEWEST_PERIODS);
  const zeros = () => Array(periods.length - skipped).fill(0);
  const rows = new Map();
  for (const [at, { prototype: id, count: counted, novel }] of placed) {
    if (!rows.has(id)) rows.set(id, { id, counts: zeros(), novel: zeros() });
    rows.get(id).counts[at - skipped] += counted;
    rows.get(id).novel[at - skipped] += novel;
  }
  return [periods.slice(skipped), [...rows.values()]];
}

/** The chart of one prototype's counts. */
export function volumeOf(directory, dates, items, id) {
  const [periods, rows] = tally(dates, items);
  if (!rows.length) return silence(dates);
  const layer = { tint: colour(id), counts: addUp(rows, "counts", periods) };
  const linkTo = ({ from, to }, query) => directory.samples({ prototype: id, from, to, ...query });
  return timeline({ ...dates, periods }, [layer], addUp(rows, "novel", periods), linkTo);
}

const silence = ({ periods }) =>
  h("p.muted", `No samples from ${periods[0].label} to ${periods.at(-1).label}.`);

/** The order and the search choose which prototypes the chart colours. */
export function volumes(directory, dates, items) {
  const [periods, rows] = tally(dates, items);
  if (!rows.length) return silence(dates);
  const { recent } = STEPS[dates.step];
  const totals = addUp(rows, "counts", periods);
  const [before, lately] = [sum(totals.slice(0, -recent)), sum(totals.slice(-recent))];
  for (const row of rows) {
    Object.assign(row, { total: sum(row.counts), lately: sum(row.counts.slice(-recent)) });
    row.expected = before ? ((row.total - row.lately) * lately) / before : row.lately;
  }
  const [chart, list] = [h(".stack.tight"), h(".stack.volumes")];
  const box = h("input", {
    type: "search",
    placeholder: "Name, label or id",
    "aria-label": "Find a prototype",
    oninput: draw,
  });
  const search = remembering("volumes.search", box);
  const orders = Object.keys(VOLUME_ORDERS).map((each) => [each, each]);
  const order = remembering(
    "volumes.order",
    select(orders, { "aria-label": "Order of prototypes", onchange: draw }),
  );
  const span = { from: periods[0].from, to: periods.at(-1).to };

  function change(row) {
    if (!lately || !before) return "—";
    return [percent(row.lately / lately), h("small", ` was ${percent(row.expected / lately)}`)];
  }

  function draw() {
    const key = VOLUME_ORDERS[order.value];
    const shown = rows
      .filter(({ id }) => directory.matches(id, search.value))
      .sort((a, b) => key(b) - key(a) || a.id - b.id);
    const [first, rest] = [shown.slice(0, COLOURED), shown.slice(COLOURED)];
    // Under a tall grey bar the coloured ones couldn't be read.
    const isDwarfed = sum(rest.map(({ total }) => total)) > 3 * sum(first.map(({ total }) => total));
    const tintOf = (row) =>
      isDwarfed ? ALL : first.includes(row) ? `var(--layer-${first.indexOf(row) + 1})` : REST;
    const layerOf = (row) => ({ name: () => directory.name(row.id), tint: tintOf(row), counts: row.counts });
    const layers = isDwarfed
      ? [{ tint: ALL, counts: addUp(shown, "counts", periods) }]
      : [...first.map(layerOf), { tint: REST, counts: addUp(rest, "counts", periods) }];
    const only = shown.length === 1 ? { prototype: shown[0].id } : {};
    const linkTo = ({ from, to }, query) => directory.samples({ ...only, from, to, ...query });
    const cells = (row) => {
      const href = directory.samples({ prototype: row.id, ...span });
      return [
        h(".labels", { style: { "--layer": tintOf(row) } }, directory.link(row.id), directory.label(row.id)),
        sparkline(row.counts, tintOf(row)),
        href ? h("a", { href }, whole(row.total)) : whole(row.total),
        change(row),
        percent(sum(row.novel) / row.total),
      ];
    };
    const names = [
      "Prototype",
      `By ${dates.step}`,
      "Samples",
      `Share, last ${count(recent, dates.step)}`,
      "Novel",
    ];
    fill(
      chart,
      timeline({ ...dates, periods }, layers, addUp(shown, "novel", periods), linkTo),
      rest.length > 0 && !isDwarfed && h("small", `Grey is the other ${count(rest.length, "prototype")}.`),
    );
    fill(
      list,
      shown.length ? longTable(names, shown, cells, COLOURED + 2) : h("p.muted", "No prototype matches."),
    );
  }

  draw();
  return [chart, rows.length > 2 && h(".row", search, order), list];
}
