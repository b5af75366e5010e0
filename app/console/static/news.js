// What has happened and what is going on: events, open incidents and emerging groups.

import { h } from "./dom.js";
import { count, sentence, whole } from "./format.js";
import { gallery } from "./samples.js";
import { badge, labelChip, moment, nameOf, panel } from "./widgets.js";

const UNFOLDED = 3;
const GROUP_EXAMPLES = 2;

export const EVENT_TYPES = {
  kind_emerging: { name: "Kind emerging", tone: "info" },
  kind_added: { name: "Kind added", tone: "good" },
  kind_surged: { name: "Surge", tone: "warn" },
  kind_faded: { name: "Fade", tone: "plain" },
  incident_opened: { name: "Incident opened", tone: "bad" },
  incident_closed: { name: "Incident closed", tone: "plain" },
  version_held: { name: "Version held", tone: "warn" },
  job_failed: { name: "Job failed", tone: "bad" },
};

/** `ways` are its links. */
export function eventEntry(event, { isUnread, zone, ways }) {
  const { name, tone } = EVENT_TYPES[event.type] ?? { name: sentence(event.type) };
  return h(
    "li",
    { "data-key": event.id },
    h(
      ".row",
      badge(name, tone),
      isUnread && h("strong.unread", "New"),
      moment(event.time, zone),
      h(".ways", ways),
    ),
    h("p", { dir: "auto" }, event.summary),
  );
}

/** `footnote` may follow the entries. */
export function newsPanel(lead, entries, more, footnote) {
  const none = h("p.muted", "No events yet. New kinds, surges and fades are reported here.");
  return panel(
    null,
    h("div", h(".row.apart", h("h2", "What is new"), more), h("small", lead)),
    entries.length ? h("ul.entries", entries) : none,
    footnote,
  );
}

/** The news beside what is going on. `incidents` are a series' open ones. */
export function briefing(directory, news, groups, incidents) {
  const list = (items, entry, none) =>
    items.length ? foldedList(items.map((item) => entry(directory, item))) : h("p.muted", none);
  const none = "None. Unexplained samples that begin to gather show here, before they are a prototype.";
  return h(
    ".briefing",
    h(".stack", incidents && panel("Open incidents", list(incidents, incidentEntry, "None is open.")), news),
    panel("Emerging groups", list(groups, groupEntry, none)),
  );
}

function foldedList(entries) {
  const [first, rest] = [entries.slice(0, UNFOLDED), entries.slice(UNFOLDED)];
  return [
    h("ul.entries", first),
    rest.length > 0 && h("details.rest", h("summary", `${whole(rest.length)} more`), h("ul.entries", rest)),
  ];
}

function samplesLink(directory, query) {
  const href = directory.samples(query);
  return href && h(".ways", h("a", { href }, "Samples"));
}

function incidentEntry(directory, { id, entity, start, novel_rows: rows, fields }) {
  return h(
    "li",
    { "data-key": `incident ${id}` },
    h(
      ".row",
      badge("Open", "bad"),
      h("h3", h("bdi.clip", entity ?? "The series")),
      samplesLink(directory, { entity, from: start }),
    ),
    h("p", `${count(rows, "novel row")} since `, moment(start, directory.zone)),
    fields.length > 0 && h(".row", h("span.muted", "At fault"), fields.map(labelChip)),
  );
}

function groupEntry(directory, group) {
  const { id, samples: size, first_seen: first, nearest, suggested_name: name, examples } = group;
  return h(
    "li",
    { "data-key": `group ${id}` },
    h(".row", h("h3", name ? nameOf(group) : `Group ${id}`), samplesLink(directory, { group: id })),
    h("p", `${count(size, "sample")} since `, moment(first, directory.zone)),
    h(".row", h("span.muted", "Nearest to"), directory.link(nearest)),
    examples?.length > 0 &&
      gallery(
        directory.input,
        examples.slice(0, GROUP_EXAMPLES).map(({ sample }) => sample),
      ),
  );
}
