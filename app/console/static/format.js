// Values in words.

const SIGNIFICANT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const MOST_DIGITS = 12;
const RELATIVE = new Intl.RelativeTimeFormat("en");

export const LOCAL_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";

export const whole = (value) => Math.round(value).toLocaleString("en");
export const count = (n, one, many = `${one}s`) => `${whole(n)} ${n === 1 ? one : many}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1).replaceAll("_", " ");
export const shortened = (text, most) =>
  text.length > most ? `${[...text].slice(0, most).join("")}…` : text;
export const title = (prototype) => prototype.name ?? prototype.suggested_name ?? `Prototype ${prototype.id}`;
export const colour = (id) => `hsl(${(215 + id * 137.508) % 360} 58% 53%)`;

const isExtreme = (value) => value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e12);

export function number(value) {
  if (isExtreme(value)) return value.toExponential(2);
  return Math.abs(value) >= 1000 ? whole(value) : SIGNIFICANT.format(value + 0);
}

/** As `number`, with as many more digits as it takes to tell the value from each of the `others`. */
export function apart(value, others) {
  const rivals = others.filter((other) => typeof other === "number" && other !== value);
  const isAlike = (digits) => rivals.some((other) => other.toPrecision(digits) === value.toPrecision(digits));
  const usual =
    Math.abs(value) >= 1000 && Math.abs(value) < 1e12 ? whole(Math.abs(value)).replaceAll(",", "").length : 3;
  let digits = usual;
  while (digits < MOST_DIGITS && isAlike(digits)) digits += 1;
  if (digits === usual) return number(value);
  return isExtreme(value)
    ? value.toExponential(digits - 1)
    : value.toLocaleString("en", { maximumSignificantDigits: digits });
}

export const compact = (value) => value.toLocaleString("en", { notation: "compact" });

/** A round number for the top of an axis. */
export function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((step) => step * unit >= value) ?? 10);
}

export function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return `${Number((100 * share).toFixed(1))}%`;
}

/** A table's cell, as the user gave it. */
export function cell(value) {
  if (value == null) return "—";
  return typeof value === "number" ? String(Number(value.toPrecision(MOST_DIGITS))) : String(value);
}

export const dateAndTime = (time, timeZone) =>
  new Date(time).toLocaleString("en", {
    dateStyle: "medium",
    timeStyle: "short",
    hourCycle: "h23",
    timeZone,
  });

export function ago(time) {
  const minutes = (Date.now() - new Date(time)) / 60_000;
  if (minutes < -1) return dateAndTime(time);
  if (minutes < 1) return "just now";
  if (minutes < 60) return RELATIVE.format(-Math.floor(minutes), "minute");
  if (minutes < 1440) return RELATIVE.format(-Math.floor(minutes / 60), "hour");
  return new Date(time).toLocaleDateString("en", { dateStyle: "medium" });
}

export function describeInput(input) {
  const { kind, shape, columns, backbone } = input ?? {};
  if (kind === "text") return "Text";
  if (kind === "vector") return shape ? `Vectors of ${count(shape[0], "number")}` : "Vectors";
  if (kind === "image") return backbone ? "Photos" : `Images${shape ? `, ${shape[1]} × ${shape[0]}` : ""}`;
  const table = input?.series ? "Series" : "Table";
  if (kind === "table") return columns ? `${table} of ${count(usedColumns(input).length, "column")}` : table;
  return "No data yet";
}

export const usedColumns = (input) => input.columns.filter((column) => column.type !== "ignore");

/** Whether its prototypes and reconstructions are pictures. */
export const hasPixels = (input) => input.kind === "image" && !input.backbone;
