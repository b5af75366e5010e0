import { may } from "../api.js";
import { button } from "../controls.js";
import { fill, h } from "../dom.js";
import { colour, count, title } from "../format.js";
import { Portraits } from "../portraits.js";
import { sampleView } from "../samples.js";
import { badge, heading, later, nameOf } from "../widgets.js";

const PADDING = 44;
const REACH = 12; // pixels within which a click picks a sample
const MOST_PICTURES = 60;
const PANS = { ArrowLeft: [40, 0], ArrowRight: [-40, 0], ArrowUp: [0, 40], ArrowDown: [0, -40] };

export async function map(context) {
  const { get, all, path, version } = context;
  const text = may("write")
    ? "Prototypes among some of their stored samples. Pick a dot to see its sample."
    : "Prototypes that are alike lie close together. This key can't see their samples.";

  async function load() {
    const [places, prototypes] = await Promise.all([
      get(`${path}/map`, { version }),
      all(`${path}/prototypes`, { version }),
    ]);
    return atlas(context, places, new Map(prototypes.map((each) => [each.id, each])));
  }

  return [heading("Map", text), later(load, "Placing the samples…")];
}

function atlas(context, places, byId) {
  const portraits = new Portraits(context);
  const { samples } = places;
  const canvas = h("canvas", { role: "img", "aria-label": `${count(samples.length, "sample")} on the map` });
  const detail = h(".picked", { hidden: true });
  const markers = places.prototypes
    .map((point) => ({ point, prototype: byId.get(point.id) }))
    .sort((a, b) => b.prototype.support - a.prototype.support)
    .map(({ point, prototype }) => ({ point, prototype, element: marker(prototype) }));
  const [xs, ys] = ["x", "y"].map((axis) => extent(places.prototypes, samples, axis));
  let [zoom, panX, panY, picked, drag, frame] = [1, 0, 0, null, null, 0];

  function marker(prototype) {
    const style = { "--tint": colour(prototype.id) };
    return h(
      "a.marker",
      { href: context.within(`prototypes/${prototype.id}`), "aria-label": title(prototype), style },
      byId.size <= MOST_PICTURES ? portraits.small(prototype) : h("span.dot.small"),
      prototype.name == null && prototype.label == null && prototype.suggested_name
        ? nameOf(prototype)
        : h("bdi.clip", caption(prototype)),
    );
  }

  function projection() {
    const { clientWidth: width, clientHeight: height } = box;
    const scale = zoom * Math.min((width - 2 * PADDING) / xs.span, (height - 2 * PADDING) / ys.span);
    return ({ x, y }) => [
      width / 2 + panX + (x - xs.middle) * scale,
      height / 2 + panY - (y - ys.middle) * scale,
    ];
  }

  function draw() {
    const project = projection();
    [canvas.width, canvas.height] = [box.clientWidth * devicePixelRatio, box.clientHeight * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    for (const sample of samples) {
      const isRinged = sample.is_novel || sample === picked;
      pen.beginPath();
      pen.arc(...project(sample), sample === picked ? 8 : isRinged ? 3.5 : 2.5, 0, 2 * Math.PI);
      pen.globalAlpha = isRinged ? 1 : 0.55;
      pen.lineWidth = 1.5;
      pen.fillStyle = colour(sample.prototype);
      pen.strokeStyle = sample.is_novel ? "#e0532f" : pen.fillStyle;
      isRinged ? pen.stroke() : pen.fill();
    }
    const captioned = [];
    for (const { point, prototype, element } of markers) {
      const [x, y] = project(point);
      const reach = Math.min(60, 8 + 3.5 * caption(prototype).length);
      const isFree = captioned.every((o) => Math.abs(o.x - x) > o.reach + reach || Math.abs(o.y - y) > 26);
      if (isFree) captioned.push({ x, y, reach });
      element.style.translate = `${x}px ${y}px`;
      element.classList.toggle("crowded", !isFree);
    }
  }

  function move(factor, byX = 0, byY = 0) {
    const next = Math.min(200, Math.max(0.25, zoom * factor));
    [panX, panY, zoom] = [(panX * next) / zoom + byX, (panY * next) / zoom + byY, next];
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  }

  function pick({ offsetX, offsetY }) {
    const project = projection();
    let nearest = REACH;
    picked = null;
    for (const sample of samples) {
      const [x, y] = project(sample);
      const distance = Math.hypot(x - offsetX, y - offsetY);
      if (distance < nearest) [nearest, picked] = [distance, sample];
    }
    detail.hidden = !picked;
    if (picked)
      fill(
        detail,
        later(() => describe(picked)),
      );
    draw();
  }

  async function describe({ sample_id: id, prototype, is_novel: isNovel }) {
    const { sample } = await context.get(`${context.path}/samples/${encodeURIComponent(id)}`);
    return h(
      ".stack",
      sampleView(context.model.input, sample, { brief: true }),
      h(".row", portraits.link(byId.get(prototype)), isNovel && badge("Novel", "warn")),
      h(
        ".row",
        h("a.button", { href: context.within("try", { sample: id }) }, "Explain it"),
        h("a.button", { href: context.href("similar", { sample: id }) }, "Similar"),
      ),
    );
  }

  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    drag = { x: event.clientX, y: event.clientY, travelled: 0 };
  };
  canvas.onpointermove = ({ clientX: x, clientY: y }) => {
    if (!drag) return;
    move(1, x - drag.x, y - drag.y);
    drag = { x, y, travelled: drag.travelled + Math.hypot(x - drag.x, y - drag.y) };
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (event.type === "pointerup" && drag?.travelled < 5) pick(event);
    drag = null;
  };

  function onkeydown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in PANS) move(1, ...PANS[event.key]);
    else if ("+=-".includes(event.key)) move(event.key === "-" ? 1 / 1.5 : 1.5);
    else return;
    event.preventDefault();
  }

  const controls = h(
    ".controls",
    button("+", () => move(1.5), "plain", { "aria-label": "Zoom in", "data-repeats": true }),
    button("−", () => move(1 / 1.5), "plain", { "aria-label": "Zoom out", "data-repeats": true }),
    button("Fit", () => move(1 / zoom, -panX / zoom, -panY / zoom)),
  );
  const name = "Map. The arrow keys move it, and plus and minus zoom.";
  const box = h(
    ".map",
    { tabindex: 0, role: "group", "aria-label": name, onkeydown },
    canvas,
    controls,
    markers.map(({ element }) => element),
    detail,
  );
  new ResizeObserver(draw).observe(box);
  const legend = [
    h("span.accepted", "A sample, in its prototype's colour"),
    h("span.novel", "Flagged as novel"),
  ];
  return [box, samples.length > 0 && h(".legend", legend)];
}

const caption = (prototype) =>
  prototype.name ?? prototype.label ?? prototype.suggested_name ?? `#${prototype.id}`;

/** Covers every prototype and all but the farthest samples, so that one outlier can't shrink the rest. */
function extent(prototypes, samples, axis) {
  const sorted = samples.map((sample) => sample[axis]).sort((a, b) => a - b);
  const tail = Math.floor(sorted.length / 200);
  const values = [...prototypes.map((point) => point[axis]), ...sorted.slice(tail, sorted.length - tail)];
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return { middle: (low + high) / 2, span: high - low || 1e-9 };
}
