// A job's cycles: split strength as a chart, and each decision with its reason.

import { fill, h, svg } from "./dom.js";
import { count, number, roundUp, sentence, whole } from "./format.js";
import { badge, longTable } from "./widgets.js";

const HEIGHT = 240;
const MARGIN = { left: 48, right: 40, top: 12, bottom: 40 };
const STAGES = { grow: "Splitting", merge: "Joining" };

// The strength of a merge or a new kind is in other units, so it stays off the chart.
const splitsOf = (cycle) => cycle.candidates.filter((candidate) => candidate.action === "split");

export const hasSplits = (cycles) => cycles.some((cycle) => splitsOf(cycle).length);

export function strengthChart(cycles) {
  const points = cycles
    .map((cycle, index) => ({ ...cycle, number: index + 1, splits: splitsOf(cycle) }))
    .filter(({ splits }) => splits.length);
  const place = h(".chart", { style: { height: `${HEIGHT}px` } });
  new ResizeObserver(() => place.clientWidth && fill(place, plot(points, place.clientWidth))).observe(place);
  const legend = h(
    ".legend",
    h("span.accepted", "Accepted"),
    h("span.refused", "Refused"),
    points.some(({ nmi }) => nmi != null) && h("span.nmi", "Agreement with the labels (NMI, right axis)"),
  );
  return [place, legend];
}

function plot(points, width) {
  const { left, right, top, bottom } = MARGIN;
  const best = points.map(({ splits }) => Math.max(0, ...splits.map(({ strength }) => strength)));
  const ceiling = roundUp(Math.max(...best) || 1);
  const x = (index) => left + ((index + 0.5) * (width - left - right)) / points.length;
  const y = (share) => HEIGHT - bottom - Math.max(0, share) * (HEIGHT - top - bottom);
  const text = (at, anchor, content) => svg("text", { x: at[0], y: at[1], "text-anchor": anchor }, content);
  const nmi = points.flatMap(({ nmi }, index) => (nmi == null ? [] : `${x(index)},${y(nmi)}`));
  const every = Math.ceil((36 * points.length) / width);
  return svg(
    "svg",
    { width, height: HEIGHT, role: "img", "aria-label": "Split strength per cycle" },
    [0, 0.25, 0.5, 0.75, 1].map((share) => [
      svg("line.grid", { x1: left, x2: width - right, y1: y(share), y2: y(share) }),
      text([left - 8, y(share) + 4], "end", number(share * ceiling)),
      nmi.length > 0 && text([width - right + 8, y(share) + 4], "start", share),
    ]),
    points.map((point, i) => i % every === 0 && text([x(i), HEIGHT - bottom + 18], "middle", point.number)),
    text([width / 2, HEIGHT - 4], "middle", "Cycle"),
    svg("polyline.nmi", { points: nmi.join(" ") }),
    svg("polyline.best", { points: best.map((most, i) => `${x(i)},${y(most / ceiling)}`).join(" ") }),
    [false, true].map((accepted) => {
      const circles = points.flatMap(({ splits }, index) =>
        splits
          .filter((split) => split.accepted === accepted)
          .map(({ strength }) => `M${x(index) - 3.5} ${y(strength / ceiling)}a3.5 3.5 0 1 0 0-.01z`),
      );
      return svg(accepted ? "path.accepted" : "path.refused", { d: circles.join("") });
    }),
  );
}

export function cycleTable(cycles) {
  return longTable(
    ["Cycle", "Stage", "Parts", "Loss", "Decisions"],
    [...cycles.entries()],
    ([index, cycle]) => [
      index + 1,
      STAGES[cycle.stage] ?? sentence(cycle.stage),
      whole(cycle.count),
      number(cycle.loss),
      decisions(cycle.candidates),
    ],
  );
}

function decisions(candidates) {
  if (!candidates.length) return "None";
  const line = ({ accepted, action, of, strength, reason }) =>
    h(
      "li",
      badge(accepted ? "Accepted" : "Refused", accepted ? "good" : "plain"),
      ` ${sentence(action)} ${of.join(" and ")}, strength ${number(strength)}: ${reason}`,
    );
  const list = h("ul.decisions");
  const accepted = candidates.filter((candidate) => candidate.accepted).length;
  const summary = h("summary", `${accepted} of ${count(candidates.length, "candidate")} accepted`);
  return h("details", { ontoggle: () => fill(list, candidates.map(line)) }, summary, list);
}
