// Finds each caption of a map a place where it covers nothing, as near to its point as there is one.

const GAPS = [2, 12, 24, 38, 54, 72, 92]; // pixels between a marker and its caption, in the order tried
const DIRECTIONS = [3, 9, 0, 6, 2, 4, 8, 10, 1, 5, 7, 11].map((hour) => [
  Math.cos((hour * Math.PI) / 6),
  Math.sin((hour * Math.PI) / 6),
]);

const overlaps = (a, b) =>
  Math.abs(a.x - b.x) < (a.width + b.width) / 2 && Math.abs(a.y - b.y) < (a.height + b.height) / 2;

/**
 * `points` are `{ x, y, radius, width, height, matters }`: a marker, and the size of its caption. The earlier
 * ones choose first, and one that `matters` may cover markers if it must. Rectangles are given by their centres.
 * For each point, gives its caption's rectangle, with `isFar` if it needs a line; or null if there is no room.
 */
export function placeCaptions(points, frame, obstacles) {
  const markers = points.map(({ x, y, radius }) => ({ x, y, width: 2 * radius, height: 2 * radius }));
  const taken = [...obstacles];
  const isInside = ({ x, y, width, height }) =>
    x > width / 2 && x < frame.width - width / 2 && y > height / 2 && y < frame.height - height / 2;
  const places = new Map();

  function settle(point, gaps, mayCover = false) {
    if (places.has(point)) return;
    const { x, y, radius, width, height } = point;
    const reach = radius + gaps.at(-1);
    const around = { x, y, width: 2 * (reach + width), height: 2 * (reach + height) };
    const near = (mayCover ? taken : [...taken, ...markers]).filter((each) => overlaps(each, around));
    const isFree = (place) => isInside(place) && !near.some((other) => overlaps(place, other));
    const place = placesAround(point, gaps).find(isFree);
    if (!place) return;
    taken.push(place);
    places.set(point, place);
  }

  const inView = points.filter(({ x, y }) => isInside({ x, y, width: 0, height: 0 }));
  for (const point of inView.filter(({ matters }) => matters)) {
    settle(point, GAPS.slice(0, 3));
    settle(point, GAPS, true);
  }
  // Ring by ring, so that no far caption takes the place that lies next to another point.
  for (const gap of GAPS) for (const point of inView) settle(point, [gap]);
  return points.map((point) => places.get(point) ?? null);
}

function placesAround({ x, y, radius, width, height }, gaps) {
  const side = (share) => Math.max(-1, Math.min(1, 1.5 * share));
  return gaps.flatMap((gap) =>
    DIRECTIONS.map(([across, down]) => ({
      x: x + across * (radius + gap) + (side(across) * width) / 2,
      y: y + down * (radius + gap) + (side(down) * height) / 2,
      width,
      height,
      isFar: gap > GAPS[0],
    })),
  );
}
