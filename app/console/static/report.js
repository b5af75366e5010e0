// What one run of learning did.

import { may } from "./api.js";
import { button } from "./controls.js";
import { h } from "./dom.js";
import { merge } from "./editing.js";
import { number, percent, whole } from "./format.js";
import { cycleTable, hasSplits, strengthChart } from "./growth.js";
import { Portraits } from "./portraits.js";
import { figures, later, longTable, meter, notice, panel } from "./widgets.js";
import { inScreenWords } from "./wording.js";

const NAMED = 40;

export function reportView(context, version, report) {
  const summary = figures([
    ["Prototypes", whole(report.prototypes)],
    ["Added", whole(report.added.length)],
    report.retired.length > 0 && ["Retired", whole(report.retired.length)],
    report.moved.length > 0 && ["Moved", whole(report.moved.length)],
    ["Samples", whole(report.rows)],
    report.outliers > 0 && ["Outliers left out", whole(report.outliers)],
    report.remembered > 0 && ["Remembered", whole(report.remembered)],
    report.waiting > 0 && ["Waiting for company", whole(report.waiting)],
    report.retained != null && ["Old samples retained", percent(report.retained)],
    report.nmi != null && ["NMI with labels", number(report.nmi)],
    ["Time", `${number(report.seconds)} s`],
  ]);
  return [
    report.warnings.map((warning) => notice("warn", inScreenWords(warning))),
    panel(null, summary),
    version.status !== "pruned" && later(() => changes(context, version.number, report)),
    cyclesPanel(report.cycles ?? []),
  ];
}

export function cyclesPanel(cycles) {
  if (!cycles.length) return null;
  return panel("Split strength per cycle", hasSplits(cycles) && strengthChart(cycles), cycleTable(cycles));
}

async function changes(context, version, { added, retention, suggested_merges: merges = [] }) {
  const current = await context.all(`${context.path}/prototypes`, { version });
  const byId = new Map(current.map((prototype) => [prototype.id, prototype]));
  const portraits = new Portraits(context, version);
  const named = (id) => (byId.has(id) ? portraits.link(byId.get(id)) : `Prototype ${id}`);
  const worst = (row) => Math.min(row.retained, row.label_retained ?? 1);
  const tint = (kept) => (kept < context.model.settings.min_retention ? "var(--bad)" : "var(--good)");
  const share = (kept) => (kept == null ? "—" : h(".share", meter(kept, tint(kept)), percent(kept)));
  const kept = longTable(
    ["Prototype", "Samples that stay", "Labels that stay", "Moved by (standard deviations)"],
    retention.toSorted((a, b) => worst(a) - worst(b)),
    (row) => [named(row.prototype), share(row.retained), share(row.label_retained), row.moved.toFixed(2)],
    10,
  );
  const mayMerge = may("admin") && version === context.model.active_version;
  const suggestion = (ids) => {
    const chosen = ids.map((id) => byId.get(id));
    const about = { "aria-label": `Merge ${ids.join(" and ")}` };
    const action = mayMerge && button("Merge", () => merge(context, chosen), "plain", about);
    return h(".row.apart", h(".row.links", ids.map(named)), action);
  };
  return h(
    ".stack",
    merges.length > 0 &&
      panel(
        "Suggested merges",
        h("small", "Each of these groups has turned out to be one kind. An update never merges them itself."),
        merges.map(suggestion),
      ),
    added.length > 0 &&
      panel(
        "New prototypes",
        h(
          ".row.links",
          added.slice(0, NAMED).map(named),
          added.length > NAMED && h("small", `and ${added.length - NAMED} more`),
        ),
      ),
    retention.length > 0 && panel("How well the old prototypes are retained, worst first", kept),
  );
}
