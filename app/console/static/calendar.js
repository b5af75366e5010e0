// Hours, days and weeks by the clocks of a time zone, as the service counts them.

const [HOUR, DAY] = [3_600_000, 86_400_000];

/** `length` periods are shown at once, and a share in the `recent` ones is compared with that before. */
export const STEPS = {
  hour: { name: "Hours", span: HOUR, length: 72, recent: 12 },
  day: { name: "Days", span: DAY, length: 42, recent: 3 },
  week: { name: "Weeks", span: 7 * DAY, length: 26, recent: 2 },
};

/** What the zone's clocks show at a time, as milliseconds that read so in UTC. */
const onTheClock = (time, timeZone) =>
  Date.parse(`${new Date(time).toLocaleString("sv", { timeZone }).replace(" ", "T")}Z`);

const floor = (value, unit) => Math.floor(value / unit) * unit;
const date = (time) => new Date(time).toISOString().slice(0, 10);

/**
 * The periods that end with the one of `last`, or `pages` screens earlier. Each has a `label`, a short `tick`,
 * and `from` and `to` for a query in that zone. `indexOf` places the `start` of a count among them.
 */
export function calendar(step, zone, last, pages = 0) {
  const { span, length } = STEPS[step];
  const clock = onTheClock(last, zone);
  // Hours are instants, as one of them comes twice each autumn. Days and weeks are dates.
  const isHourly = step === "hour";
  const monday = floor(clock, DAY) - ((new Date(clock).getUTCDay() + 6) % 7) * DAY;
  const end = {
    hour: floor(last, 1000) - (clock - floor(clock, HOUR)),
    day: floor(clock, DAY),
    week: monday,
  }[step];
  const first = end - ((pages + 1) * length - 1) * span;
  const format = (options) =>
    new Intl.DateTimeFormat("en", { ...options, hourCycle: "h23", timeZone: isHourly ? zone : "UTC" }).format;
  const [day, time] = [
    { month: "short", day: "numeric" },
    isHourly && { hour: "2-digit", minute: "2-digit" },
  ];
  const label = format({ ...day, weekday: step === "week" ? undefined : "short", year: "numeric", ...time });
  const [dayTick, hourTick] = [format(day), format(time || day)];
  const bound = (at) => (isHourly ? new Date(at).toISOString() : date(at));
  const periods = Array.from({ length }, (_, index) => first + index * span).map((at) => ({
    from: bound(at),
    to: bound(at + span),
    label: step === "week" ? `Week of ${label(at)}` : label(at),
    tick: hourTick(at).startsWith("00:") ? dayTick(at) : hourTick(at),
    // Its number in the calendar, by which ticks fall on midnights and Mondays.
    serial: isHourly ? Number(hourTick(at).slice(0, 2)) : Math.floor((at - 4 * DAY) / span),
  }));
  const indexOf = (start) => Math.round((Date.parse(isHourly ? start : start.slice(0, 10)) - first) / span);
  return { step, zone, periods, indexOf };
}

/** A chart runs up to now, so that a silence shows, unless its `latest` sample would then be far off. */
export function endOfChart(step, latest, now) {
  const { span, length } = STEPS[step];
  return latest <= now && now - latest < (span * length) / 2 ? now : latest;
}

/** The step that suits samples from `first` to `latest`. */
export function stepFor(first, latest) {
  return latest - first < 3 * DAY ? "hour" : latest - first < 120 * DAY ? "day" : "week";
}
