// Panning and zooming a box, by dragging, pinching, the wheel and the keyboard.

const [LEAST_ZOOM, MOST_ZOOM] = [0.25, 200];
const DRAG_PIXELS = 5; // less than this is a click
const LINE_PIXELS = 16;
const PANS = { ArrowLeft: [40, 0], ArrowRight: [-40, 0], ArrowUp: [0, 40], ArrowDown: [0, -40] };

export const ZOOM_STEP = 1.5;

/** A point that lies at `p` from the box's centre at first is shown at `p * zoom + (x, y)`. */
export class Viewport {
  #box;
  #changed;
  #pointers = new Map();
  #travelled = 0;

  constructor(box, changed, { zoom = 1, x = 0, y = 0 } = {}) {
    Object.assign(this, { zoom, x, y });
    [this.#box, this.#changed] = [box, changed];
    box.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    box.addEventListener("keydown", (event) => this.#press(event));
    box.addEventListener("pointerdown", (event) => this.#grab(event));
    box.addEventListener("pointermove", (event) => this.#drag(event));
    for (const type of ["pointerup", "pointercancel", "pointerleave"])
      box.addEventListener(type, ({ pointerId }) => this.#pointers.delete(pointerId));
  }

  /** Zooms by `factor` about a point, and then pans. */
  move(factor, [byX, byY] = [0, 0], [atX, atY] = [0, 0]) {
    const zoom = Math.min(MOST_ZOOM, Math.max(LEAST_ZOOM, this.zoom * factor));
    this.x = atX + ((this.x - atX) * zoom) / this.zoom + byX;
    this.y = atY + ((this.y - atY) * zoom) / this.zoom + byY;
    this.zoom = zoom;
    this.#changed();
  }

  centre([x, y], zoom) {
    this.zoom = Math.min(MOST_ZOOM, zoom);
    this.move(1, [-x * this.zoom - this.x, -y * this.zoom - this.y]);
  }

  #place({ clientX, clientY }) {
    const { left, top, width, height } = this.#box.getBoundingClientRect();
    return [clientX - left - width / 2, clientY - top - height / 2];
  }

  #wheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? LINE_PIXELS : 1);
    // A touchpad's pinch arrives as Ctrl and the wheel, in small steps.
    const speed = event.ctrlKey && Math.abs(pixels) < 50 ? 1 / 100 : 1 / 400;
    this.move(Math.exp(-pixels * speed), [0, 0], this.#place(event));
  }

  #press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in PANS) this.move(1, PANS[event.key]);
    else if ("+=-".includes(event.key)) this.move(event.key === "-" ? 1 / ZOOM_STEP : ZOOM_STEP);
    else return;
    event.preventDefault();
  }

  #grab(event) {
    if (event.button) return;
    if (!this.#pointers.size) this.#travelled = 0;
    this.#pointers.set(event.pointerId, this.#place(event));
  }

  #drag(event) {
    const [from, to] = [this.#pointers.get(event.pointerId), this.#place(event)];
    if (!from) return;
    this.#pointers.set(event.pointerId, to);
    this.#travelled += distance(from, to);
    if (this.#travelled < DRAG_PIXELS) return;
    this.#box.setPointerCapture(event.pointerId); // the click that ends a drag then goes to the box too
    const other = [...this.#pointers.values()].find((place) => place !== to);
    if (other) this.move(distance(other, to) / distance(other, from) || 1, [0, 0], other);
    else this.move(1, [to[0] - from[0], to[1] - from[1]]);
  }
}

export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
