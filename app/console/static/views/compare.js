import { h } from "../dom.js";
import { percent, whole } from "../format.js";
import { Portraits } from "../portraits.js";
import { badge, empty, figures, heading, labelChip, longTable, panel, select, table } from "../widgets.js";
import { activateButton, heldNotice } from "./versions.js";

const TONES = { Added: "info", Gone: "warn", Relabelled: "warn", Resized: "plain", Same: "plain" };

export async function compare(context) {
  const { all, get, go, href, path, query } = context;
  const versions = (await all(`${path}/versions`, { order: "desc" })).filter(
    ({ status }) => status !== "pruned",
  );
  if (versions.length < 2) return empty("Nothing to compare yet", "It takes two versions.");
  const [active, held] = ["active", "held"].map((wanted) => versions.find(({ status }) => status === wanted));
  const usual = active && held ? [active, held] : [versions[1], versions[0]];
  const numbers = { from: query.from ?? usual[0].number, to: query.to ?? usual[1].number };

  async function load(version) {
    const [record, items] = await Promise.all([
      get(`${path}/versions/${encodeURIComponent(version)}`),
      all(`${path}/prototypes`, { version }),
    ]);
    const byId = new Map(items.map((item) => [item.id, item]));
    return { ...record, byId, portraits: new Portraits(context, record.number) };
  }

  const [from, to] = await Promise.all([numbers.from, numbers.to].map(load));
  const options = versions.map(({ number, status }) => [number, `Version ${number} (${status})`]);
  const choice = (side, name) =>
    select(options, {
      value: numbers[side],
      "aria-label": name,
      onchange: ({ target }) => go("compare", { ...numbers, [side]: target.value }),
    });
  // Retention is measured against the parent alone.
  const retention = (to.parent === from.number && to.report?.retention) || [];
  const retained = new Map(retention.map((row) => [row.prototype, row.retained]));
  const rank = Object.keys(TONES);
  const rows = [...new Set([...from.byId.keys(), ...to.byId.keys()])]
    .map((id) => ({ id, change: changeOf(from.byId.get(id), to.byId.get(id)) }))
    .sort((a, b) => rank.indexOf(a.change) - rank.indexOf(b.change) || a.id - b.id);
  const tally = (change) => [change, whole(rows.filter((row) => row.change === change).length)];
  const cells = ({ id, change }) => [
    badge(change, TONES[change]),
    side(from, id),
    side(to, id),
    retained.has(id) ? percent(retained.get(id)) : "—",
  ];
  const settings = Object.keys(to.settings)
    .filter((name) => name in from.settings)
    .map((name) => [name, String(from.settings[name]), String(to.settings[name])])
    .filter(([, before, after]) => before !== after);
  const names = [`Version ${from.number}`, `Version ${to.number}`];
  return [
    h("a.back", { href: href("versions") }, "All versions"),
    heading(
      "Compare versions",
      null,
      activateButton(context, from, "plain"),
      activateButton(context, to, "primary"),
    ),
    h(".row", choice("from", "From"), h("span.muted", "to"), choice("to", "To")),
    heldNotice(from),
    from.number !== to.number && heldNotice(to),
    panel(null, figures([["Prototypes", `${from.prototypes} → ${to.prototypes}`], ...rank.map(tally)])),
    settings.length > 0 && panel("Settings that differ", table(["Setting", ...names], settings)),
    panel(null, longTable(["Change", ...names, "Retained"], rows, cells)),
  ];
}

function changeOf(before, after) {
  if (!before || !after) return after ? "Added" : "Gone";
  if (before.label !== after.label) return "Relabelled";
  return before.support === after.support ? "Same" : "Resized";
}

function side({ byId, portraits }, id) {
  const item = byId.get(id);
  if (!item) return h("span.muted", "—");
  const support = h("small.whole", `${whole(item.support)} samples`);
  return h(".row.tight", portraits.link(item), item.label != null && labelChip(item.label), support);
}
