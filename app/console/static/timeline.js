// Counts over time as stacked bars, above the share that was novel.

import { fill, h, svg } from "./dom.js";
import { compact, count, percent, roundUp, whole } from "./format.js";

const [BARS, GAP, STRIP] = [190, 34, 44];
const EDGES = { left: 46, right: 4, top: 10, bottom: 24 };
const TALL = EDGES.top + BARS + GAP + STRIP + EDGES.bottom;
const TICK_ROOM = 64;
const TICK_EVERY = { hour: [1, 3, 6, 12, 24], day: [1, 7, 14], week: [1, 2, 4, 8] };
const NAMED = 3;

/**
 * `layers` have a `name`, a `tint` and `counts`, one per period; so has `novel`. `linkTo` gives the address
 * of a period's samples, or nothing.
 */
export function timeline({ step, periods }, layers, novel, linkTo) {
  const totals = periods.map((_, at) => layers.reduce((sum, { counts }) => sum + counts[at], 0));
  const readout = h("p.readout", { "aria-live": "polite" });
  const cursor = h("span.cursor");
  const drawing = h("div", { "aria-hidden": "true" });
  const actions = h(".row");
  let chosen = Math.max(0, totals.findLastIndex(Boolean));

  function show(at) {
    const largest = layers
      .filter(({ name, counts }) => name && counts[at])
      .sort((a, b) => b.counts[at] - a.counts[at]);
    const part = ({ name, tint, counts }) =>
      h("span.named", h("span.dot", { style: { "--tint": tint } }), name(), whole(counts[at]));
    const share = totals[at] > 0 ? `, ${percent(novel[at] / totals[at])} novel` : "";
    fill(
      readout,
      h("span", h("strong", periods[at].label), `: ${count(totals[at], "sample")}${share}`),
      layers.length > 1 && largest.slice(0, NAMED).map(part),
    );
    const link = (text, query) =>
      linkTo(periods[at], query) && h("a", { href: linkTo(periods[at], query) }, text);
    fill(
      actions,
      totals[at] > 0 && link("Its samples"),
      novel[at] > 0 && link("The novel ones", { novel: true }),
    );
    cursor.style.setProperty("--at", at);
  }

  function under({ clientX }) {
    const { left, width } = drawing.getBoundingClientRect();
    const share = (clientX - left - EDGES.left) / (width - EDGES.left - EDGES.right);
    return within(Math.floor(share * periods.length));
  }

  function onkeydown(event) {
    const next = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: periods.length }[event.key];
    if (next == null || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    show((chosen = within(next)));
  }

  const within = (at) => Math.min(periods.length - 1, Math.max(0, at));
  const box = h(
    ".chart.timeline",
    {
      tabindex: 0,
      role: "application",
      "aria-roledescription": "chart",
      "aria-label": `Samples by ${step}. The left and right arrow keys choose one.`,
      style: {
        height: `${TALL}px`,
        "--periods": periods.length,
        "--left": `${EDGES.left}px`,
        "--right": `${EDGES.right}px`,
      },
      onkeydown,
      onpointermove: (event) => show(under(event)),
      onpointerleave: () => show(chosen),
      onclick: (event) => show((chosen = under(event))),
    },
    cursor,
    drawing,
  );
  const draw = () =>
    box.clientWidth && fill(drawing, plot(step, periods, layers, totals, novel, box.clientWidth));
  new ResizeObserver(draw).observe(box);
  show(chosen);
  return [box, h(".reading", readout, actions)];
}

function plot(step, periods, layers, totals, novel, width) {
  const { left, right, top } = EDGES;
  const slot = (width - left - right) / periods.length;
  const bar = (at, base, height) =>
    height > 0 ? `M${left + (at + 0.12) * slot} ${base}v${-height}h${0.76 * slot}v${height}z` : "";
  const text = (x, y, anchor, content) => svg("text", { x, y, "text-anchor": anchor }, content);
  const rule = (y, content) => [
    svg("line.grid", { x1: left, x2: width - right, y1: y, y2: y }),
    text(left - 8, y + 4, "end", content),
  ];
  const ceiling = 2 * Math.ceil(roundUp(Math.max(1, ...totals.map((total) => total / 2))));
  const shares = novel.map((flagged, at) => flagged / (totals[at] || 1));
  const most = Math.min(1, roundUp(Math.max(0.1, ...shares)));
  const [floor, stripFloor] = [top + BARS, top + BARS + GAP + STRIP];
  const bases = periods.map(() => floor);
  const stacked = ({ counts }) =>
    counts.map((each, at) => {
      const height = (BARS * each) / ceiling;
      bases[at] -= height;
      return bar(at, bases[at] + height, height);
    });
  const every = TICK_EVERY[step].find((each) => each * slot >= TICK_ROOM) ?? TICK_EVERY[step].at(-1);
  const tick = ({ serial, tick: content }, at) => {
    const x = left + (at + 0.5) * slot;
    return serial % every === 0 && text(Math.min(x, width - 22), TALL - 6, "middle", content);
  };
  return svg(
    "svg",
    { width, height: TALL },
    [0, 0.5, 1].map((share) => rule(floor - share * BARS, compact(share * ceiling))),
    layers.map((layer) => svg("path.layer", { d: stacked(layer).join(""), style: { fill: layer.tint } })),
    text(left, stripFloor - STRIP - 7, "start", "Novel share"),
    [0, 1].map((share) => rule(stripFloor - share * STRIP, percent(share * most))),
    svg("path.novel", { d: shares.map((share, at) => bar(at, stripFloor, (STRIP * share) / most)).join("") }),
    periods.map(tick),
  );
}

/** Small bars without axes, each row on its own scale. */
export function sparkline(counts, tint) {
  const most = Math.max(1, ...counts);
  const d = counts.map((each, at) => (each ? `M${at} 100v${(-100 * each) / most}h0.8V100z` : "")).join("");
  const frame = { viewBox: `0 0 ${counts.length} 100`, preserveAspectRatio: "none" };
  const about = `At most ${whole(most)} in a period, and ${whole(counts.at(-1))} in the last`;
  return svg(
    "svg.sparkline",
    { ...frame, role: "img", "aria-label": about, style: { fill: tint } },
    svg("path", { d }),
  );
}
