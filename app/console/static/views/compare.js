import { activateButton } from "../activating.js";
import { h } from "../dom.js";
import { percent, whole } from "../format.js";
import { live } from "../live.js";
import { Portraits } from "../portraits.js";
import { badge, empty, figures, heading, labelChip, longTable, panel, select, table } from "../widgets.js";
import { heldNotice, withActive } from "./versions.js";

const TONES = {
  Forgetting: "bad",
  Added: "info",
  Gone: "warn",
  Relabelled: "warn",
  Moved: "plain",
  Resized: "plain",
  Same: "plain",
};

export async function compare(context) {
  const { all, get, path, query } = context;
  const usable = async () =>
    (await all(`${path}/versions`, { order: "desc" })).filter(({ status }) => status !== "pruned");
  let numbers = null; // chosen once, so that the pair stays while versions come

  async function draw(versions) {
    if (versions.length < 2) return empty("Nothing to compare yet", "It takes two versions.");
    const usual = usualPair(versions, (await get(`${path}/activations`, { limit: 1 })).items[0]);
    numbers ??= { from: query.from ?? usual[0].number, to: query.to ?? usual[1].number };
    const active = versions.find(({ status }) => status === "active");
    return comparison(withActive(context, active?.number), versions, numbers);
  }

  return live(context, usable, draw);
}

/** The active version and the newest held one, or else the one that it took over from and itself. */
function usualPair(versions, activation) {
  const [active, held] = ["active", "held"].map((wanted) => versions.find(({ status }) => status === wanted));
  if (!active) return [versions[1], versions[0]];
  if (held) return [active, held];
  const others = versions.filter((each) => each !== active);
  return [others.find(({ number }) => number === activation.previous) ?? others[0], active];
}

async function comparison(context, versions, numbers) {
  const { all, get, go, href, path } = context;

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
  const { retention = [], moved = [] } = (to.parent === from.number && to.report) || {};
  const retained = new Map(
    retention.map((row) => [row.prototype, Math.min(row.retained, row.label_retained ?? 1)]),
  );

  function changeOf(id) {
    const [before, after] = [from.byId.get(id), to.byId.get(id)];
    if (!before || !after) return after ? "Added" : "Gone";
    if (before.label !== after.label) return "Relabelled";
    if (retained.get(id) < to.settings.min_retention) return "Forgetting";
    if (moved.includes(id)) return "Moved";
    return before.support === after.support ? "Same" : "Resized";
  }

  const rank = Object.keys(TONES);
  const rows = [...new Set([...from.byId.keys(), ...to.byId.keys()])]
    .map((id) => ({ id, change: changeOf(id) }))
    .sort((a, b) => rank.indexOf(a.change) - rank.indexOf(b.change) || a.id - b.id);
  const counted = rank.filter((change) => retention.length || !["Forgetting", "Moved"].includes(change));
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
    panel(null, figures([["Prototypes", `${from.prototypes} → ${to.prototypes}`], ...counted.map(tally)])),
    !retention.length &&
      h("small", "Forgetting is measured only from a version to the update that follows it."),
    settings.length > 0 && panel("Settings that differ", table(["Setting", ...names], settings)),
    panel(null, longTable(["Change", ...names, "Retained"], rows, cells)),
  ];
}

function side({ byId, portraits }, id) {
  const item = byId.get(id);
  if (!item) return h("span.muted", "—");
  const support = h("small.whole", `${whole(item.support)} samples`);
  return h(".row.tight", portraits.link(item), item.label != null && labelChip(item.label), support);
}
