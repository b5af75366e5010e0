// Draws one sample of any kind.

import { fill, h, svg } from "./dom.js";
import { cell } from "./format.js";
import { moment } from "./widgets.js";

const BRIEF_FIELDS = 6;
const LISTED_NUMBERS = 8;
const FLOAT32_DIGITS = 7;
const MOST_BARS = 96;

/** A `dated` one has its time beside it, so a series' row goes without. Fields that are `odd` come first. */
export function sampleView(input, sample, { brief = false, dated = brief, odd = [] } = {}) {
  if (sample == null) return h("p.muted", "No longer stored.");
  if (input.kind === "text" && typeof sample === "string") {
    return h(brief ? "blockquote.brief" : "blockquote", { dir: "auto" }, sample);
  }
  if (typeof sample === "string") return h("img.picture.photo", { src: sample, alt: "A photo" });
  const isShown = ([name]) => !dated || name !== input.series?.time;
  if (!Array.isArray(sample)) return fieldList(Object.entries(sample).filter(isShown), brief, odd);
  if (Array.isArray(sample[0])) return picture(input, sample);
  if (sample.length > LISTED_NUMBERS) return strip(sample);
  return h("p.numbers", `[${sample.map((value) => Number(value.toPrecision(FLOAT32_DIGITS))).join(", ")}]`);
}

/** Several samples side by side: pictures as tiles, the rest as cards. */
export function gallery(input, samples) {
  const items = samples.map((sample) => h("li", sampleView(input, sample, { brief: true })));
  return h(input.kind === "image" ? "ul.gallery.tiles" : "ul.gallery", items);
}

/** When a sample happened, and the meta that came with it. */
export function circumstances({ time, meta }, zone) {
  const fields = Object.entries(meta ?? {});
  return [time && h("p.muted", moment(time, zone)), fields.length > 0 && fieldList(fields)];
}

const isProse = (value) => typeof value === "string" && value.length > 30;

function fieldList(entries, brief, odd = []) {
  const line = ([name, value]) =>
    h(
      isProse(value) ? ".prose" : "div",
      h("dt.clip", { title: name }, name),
      h(
        brief || !isProse(value) ? "dd.clip" : "dd",
        { dir: "auto", title: cell(value) },
        odd.includes(name) ? h("mark", cell(value)) : cell(value),
      ),
    );
  const lines = entries.toSorted(([a], [b]) => odd.includes(b) - odd.includes(a));
  const rest = brief ? lines.splice(BRIEF_FIELDS) : [];
  const first = h("dl.fields", lines.map(line));
  if (!rest.length) return first;
  const others = h("dl.fields");
  const ontoggle = () => fill(others, rest.map(line));
  return h("div", first, h("details", { ontoggle }, h("summary", h("small", `${rest.length} more`)), others));
}

/** `rgba` gives each cell's colour. */
export function paint(rows, rgba, description) {
  const [height, width] = [rows.length, rows[0].length];
  const canvas = h("canvas.picture", { width, height, role: "img", "aria-label": description });
  const bytes = Uint8ClampedArray.from(rows.flatMap((row) => row.flatMap(rgba)));
  canvas.getContext("2d").putImageData(new ImageData(bytes, width), 0, 0);
  return canvas;
}

/** Rows of pixels in the model's units, where `offset` is black and `scale` is white. */
export function picture({ scale, offset }, rows) {
  const level = (value) => (255 * (value - offset)) / (scale - offset);

  function rgba(pixel) {
    const [red, green = red, blue = red] = [pixel].flat().map(level);
    return [red, green, blue, 255];
  }

  return paint(rows, rgba, "An image");
}

export async function pictureOfFile(blob, description) {
  const bitmap = await createImageBitmap(blob);
  const { width, height } = bitmap;
  const canvas = h("canvas.picture", { width, height, role: "img", "aria-label": description });
  canvas.classList.toggle("photo", width > 128);
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  return canvas;
}

/** Standard deviations off, per pixel: orange is brighter than expected, and blue is darker. */
export function deviationPicture(rows) {
  const most = Math.max(4, ...rows.map((row) => Math.max(...row.map(Math.abs))));
  const rgba = (off) => [...(off > 0 ? [255, 150, 50] : [80, 160, 255]), (255 * Math.abs(off)) / most];
  return paint(rows, rgba, "Where the image deviates");
}

/** A long vector as bars. Where several numbers share a bar, it shows the largest. */
export function strip(values) {
  const per = Math.ceil(values.length / MOST_BARS);
  const peaks = Array.from({ length: Math.ceil(values.length / per) }, (_, bar) =>
    values.slice(bar * per, (bar + 1) * per).reduce((a, b) => (Math.abs(b) > Math.abs(a) ? b : a)),
  );
  const [low, high] = [Math.min(0, ...peaks), Math.max(0, ...peaks)];
  const y = (value) => (100 * (high - value)) / (high - low || 1);
  const d = peaks.map((value, x) => `M${x} ${y(0)}V${y(value)}h0.7V${y(0)}z`).join("");
  const frame = { viewBox: `0 0 ${peaks.length} 100`, preserveAspectRatio: "none" };
  return svg(
    "svg.strip",
    { ...frame, role: "img", "aria-label": `${values.length} numbers` },
    svg("path", { d }),
  );
}
