// Where a photo is unlike the learned ones: a heat map and a box, drawn over it.

import { h } from "./dom.js";
import { paint } from "./samples.js";
import { checkbox } from "./widgets.js";

// In units of the alarm's threshold.
const [CLEAR, YELLOW, LEAST_RED] = [0.8, 1, 1.3];

const between = (value, low, high) => Math.min(1, Math.max(0, (value - low) / (high - low)));

/** `photo` is its picture, or null if the browser can't draw it. */
export function heatMap(photo, { width, height, values, box, peak }) {
  const red = Math.max(LEAST_RED, peak.value);
  const rgba = (value) => [
    255,
    220 - 190 * between(value, YELLOW, red),
    30,
    150 * between(value, CLEAR, YELLOW),
  ];
  const share = (pixels, whole) => `${(100 * pixels) / whole}%`;
  const edges = box && [
    share(box.top, height),
    share(width - box.right, width),
    share(height - box.bottom, height),
    share(box.left, width),
  ];
  const about = box
    ? `unusual from x ${box.left}, y ${box.top} to x ${box.right}, y ${box.bottom}`
    : "no region is unusual";
  const layers = h(
    ".layers",
    paint(values, rgba, `Heat map: ${about}`),
    box && h("span.box", { style: { inset: edges.join(" ") } }),
  );
  const onchange = ({ target }) => (layers.hidden = !target.checked);
  return [
    h(".heat", { style: { "--ratio": width / height } }, photo, layers),
    h(
      ".row.apart",
      checkbox("Show the heat map", { checked: true, onchange }),
      h("small", "Yellow reaches the alarm's threshold, and red is the furthest past it."),
    ),
  ];
}
