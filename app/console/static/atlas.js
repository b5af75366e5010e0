// The map's picture: samples on a canvas, under a marker and a caption for each prototype.

import { placeCaptions } from "./captions.js";
import { button } from "./controls.js";
import { h } from "./dom.js";
import { colour, count } from "./format.js";
import { byPrecedence, captionOf } from "./finder.js";
import { recall, remember } from "./places.js";
import { Portraits } from "./portraits.js";
import { distance, Viewport, ZOOM_STEP } from "./viewport.js";

const PADDING = 44;
const REACH = 12; // pixels within which a click picks a sample
const MOST_PICTURES = 60;
const MOST_STRETCH = 2; // of one axis against the other, to fill the box
const FEW = 8; // so many prototypes lie in a true plane, which isn't stretched
const CLOSE_UP = 20; // about so many prototypes are in view around one that is sought
const REST_MILLISECONDS = 120;

/**
 * `prototypes` and `samples` have their `x` and `y`. `onpick` gets the sample that was clicked, or null.
 * `highlight` takes a set of ids, or null for none, and `approach` zooms to those.
 */
export function atlas(context, prototypes, samples, onpick) {
  const portraits = new Portraits(context);
  const [xs, ys] = ["x", "y"].map((axis) => extent(prototypes, samples, axis));
  const markers = prototypes.toSorted(byPrecedence).map(marker);
  const canvas = h("canvas", { role: "img", "aria-label": `${count(samples.length, "sample")} on the map` });
  const repeating = (name) => ({ "aria-label": name, "data-repeats": true });
  const controls = h(
    ".controls",
    button("+", () => view.move(ZOOM_STEP), "plain", repeating("Zoom in")),
    button("−", () => view.move(1 / ZOOM_STEP), "plain", repeating("Zoom out")),
    button("Fit", () => view.centre([0, 0], 1)),
  );
  const name = "Map. The arrow keys move it, and plus and minus zoom.";
  const elements = markers.map(({ element }) => element);
  const box = h(".map", { tabindex: 0, role: "group", "aria-label": name }, canvas, controls, elements);
  const view = new Viewport(box, moved, recall("view"));
  let [found, picked, size, isApproaching, frame, timer] = [null, null, null, false, 0, 0];

  function marker(prototype) {
    const portrait = prototypes.length <= MOST_PICTURES ? portraits.small(prototype) : h("span.dot.small");
    const caption = captionOf(prototype);
    const element = h(
      "a.marker",
      {
        href: context.within(`prototypes/${prototype.id}`),
        "data-key": prototype.id,
        draggable: "false",
        style: { "--tint": colour(prototype.id) },
        onfocus: () => isInView(prototype) || view.centre(plane(prototype), view.zoom),
      },
      portrait,
      caption,
    );
    return { prototype, element, caption };
  }

  /** Pixels from the box's centre, before any zoom. */
  function plane({ x, y }) {
    const fits = [(size.width - 4 * PADDING) / xs.span, (size.height - 2 * PADDING) / ys.span];
    const most = Math.min(...fits) * (prototypes.length > FEW ? MOST_STRETCH : 1);
    return [(x - xs.middle) * Math.min(fits[0], most), (ys.middle - y) * Math.min(fits[1], most)];
  }

  function project(point) {
    const [x, y] = plane(point);
    return [size.width / 2 + view.x + x * view.zoom, size.height / 2 + view.y + y * view.zoom];
  }

  function isInView(point) {
    const [x, y] = project(point);
    return x > 0 && x < size.width && y > 0 && y < size.height;
  }

  const isFound = (id) => found?.has(id) ?? true;

  function draw() {
    [canvas.width, canvas.height] = [size.width * devicePixelRatio, size.height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.lineWidth = 1.5;
    for (const sample of samples) {
      const isRinged = sample.is_novel || sample === picked;
      pen.beginPath();
      pen.arc(...project(sample), sample === picked ? 8 : isRinged ? 3.5 : 2.5, 0, 2 * Math.PI);
      pen.globalAlpha = (isRinged ? 1 : 0.45) * (isFound(sample.prototype) ? 1 : 0.25);
      pen.fillStyle = colour(sample.prototype);
      pen.strokeStyle = sample.is_novel ? "#e0532f" : pen.fillStyle;
      isRinged ? pen.stroke() : pen.fill();
    }
    for (const { prototype, element, line } of markers) {
      const [x, y] = project(prototype);
      element.style.translate = `${x}px ${y}px`;
      if (!line) continue;
      pen.globalAlpha = isFound(prototype.id) ? 1 : 0.4;
      pen.strokeStyle = colour(prototype.id);
      pen.beginPath();
      pen.moveTo(x, y);
      pen.lineTo(x + line[0], y + line[1]);
      pen.stroke();
    }
  }

  /** Captions are placed only at rest, so that they don't jump about during a drag. */
  function arrange() {
    const order = markers.toSorted((a, b) => isFound(b.prototype.id) - isFound(a.prototype.id));
    const points = order.map(({ prototype, element, caption }) => {
      const [x, y] = project(prototype);
      const matters = found ? found.has(prototype.id) : prototype.name != null;
      const [width, height] = [caption.offsetWidth + 2, caption.offsetHeight + 2];
      return { x, y, width, height, matters, radius: element.offsetWidth / 2 };
    });
    const { offsetLeft: left, offsetTop: top, offsetWidth: width, offsetHeight: height } = controls;
    const corner = { x: left + width / 2, y: top + height / 2, width, height };
    for (const [at, place] of placeCaptions(points, size, [corner]).entries()) {
      const [each, point] = [order[at], points[at]];
      const offset = place ? [place.x - point.x, place.y - point.y] : [0, point.radius + point.height / 2];
      each.caption.style.translate = `${offset[0]}px ${offset[1]}px`;
      each.element.classList.toggle("captioned", Boolean(place));
      each.element.classList.toggle("faint", !isFound(each.prototype.id));
      each.line = place?.isFar && [nearer(offset[0], place.width), nearer(offset[1], place.height)];
    }
    draw();
    box.ariaBusy = null;
  }

  function moved() {
    box.ariaBusy = "true";
    cancelAnimationFrame(frame);
    clearTimeout(timer);
    frame = requestAnimationFrame(draw);
    timer = setTimeout(() => {
      if (context.signal.aborted) return;
      remember("view", { ...view });
      arrange();
    }, REST_MILLISECONDS);
  }

  function highlight(ids) {
    found = ids;
    if (!size) return;
    const sought = prototypes.filter(({ id }) => ids?.has(id));
    sought.every(isInView) ? moved() : view.centre([0, 0], 1);
  }

  function approach() {
    isApproaching = !size;
    if (!size || !found?.size) return;
    const places = prototypes.filter(({ id }) => found.has(id)).map(plane);
    const [across, down] = [0, 1].map((axis) => range(places.map((place) => place[axis])));
    const fits = [(size.width - 4 * PADDING) / across.span, (size.height - 2 * PADDING) / down.span];
    view.centre(
      [across.middle, down.middle],
      Math.max(1, Math.min(...fits, Math.sqrt(prototypes.length / CLOSE_UP))),
    );
  }

  canvas.onclick = ({ offsetX, offsetY }) => {
    let nearest = REACH;
    picked = null;
    for (const sample of samples) {
      const away = distance(project(sample), [offsetX, offsetY]);
      if (away < nearest) [nearest, picked] = [away, sample];
    }
    onpick(picked);
    draw();
  };

  box.ariaBusy = "true";
  new ResizeObserver(() => {
    if (!box.clientWidth) return;
    size = { width: box.clientWidth, height: box.clientHeight };
    isApproaching && found?.size ? approach() : arrange();
    isApproaching = false;
  }).observe(box);
  return { element: box, highlight, approach };
}

/** From a marker to the nearest edge of a caption whose centre is at `offset`. */
const nearer = (offset, length) => Math.sign(offset) * Math.max(0, Math.abs(offset) - length / 2 + 2);

function range(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return { middle: (low + high) / 2, span: high - low || 1e-9 };
}

/** Covers every prototype and all but the farthest samples, so that one outlier can't shrink the rest. */
function extent(prototypes, samples, axis) {
  const sorted = samples.map((sample) => sample[axis]).sort((a, b) => a - b);
  const tail = Math.floor(sorted.length / 200);
  return range([...prototypes.map((point) => point[axis]), ...sorted.slice(tail, sorted.length - tail)]);
}
