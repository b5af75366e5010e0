import { liveDirectory } from "../activity.js";
import { Problem } from "../api.js";
import { paged } from "../controls.js";
import { directoryOf } from "../directory.js";
import { h } from "../dom.js";
import { count, dateAndTime } from "../format.js";
import { sampleLabel } from "../labelling.js";
import { cardList, memberCard, memberList, neighbours } from "../members.js";
import { circumstances, sampleView } from "../samples.js";
import { empty, heading, labelChip, later, moment, nameOf, notice, panel } from "../widgets.js";

const NEIGHBOURS = 12;

export async function samples(context) {
  const { href, query } = context;
  if (query.group) return groupSamples(context);
  const directory = directoryOf(await liveDirectory(context));
  const { prototype, entity, from, to, novel } = query;

  function limit(text, ...names) {
    const without = { ...query, ...Object.fromEntries(names.map((name) => [name, null])) };
    return h(
      "span.limit",
      text,
      h(
        "a",
        {
          href: href("samples", without),
          "aria-label": `Remove the limit on ${names[0] === "from" ? "time" : names[0]}`,
        },
        "×",
      ),
    );
  }

  const limits = [
    prototype != null && limit(directory.link(Number(prototype)), "prototype"),
    entity && limit(h("bdi", entity), "entity"),
    (from || to) && limit(periodInWords(from, to), "from", "to"),
    novel === "true"
      ? limit("Novel when they came", "novel")
      : h("a", { href: href("samples", { ...query, novel: true }) }, "Only the novel ones"),
  ];
  return [
    heading("Samples", "What is stored, as the active version sorts it."),
    h(".row", limits),
    memberList(
      context,
      directory,
      { prototype, entity, from, to, novel },
      query.order === "oldest" ? "Oldest first" : undefined,
    ),
  ];
}

async function groupSamples(context) {
  const { all, get, href, path, query } = context;
  const back = h("a.back", { href: href("overview") }, "Overview");
  const group = (await all(`${path}/emerging`, { all: true })).find(({ id }) => `${id}` === query.group);
  if (!group) return [back, empty("This group is gone", "It ended long ago, or another version found it.")];
  const directory = directoryOf(await liveDirectory(context));
  const fate = {
    emerging: notice(
      "info",
      "It is no prototype yet. An update makes it one once enough samples have gathered.",
    ),
    added: notice("good", "It has become a prototype.", directory.link(group.became)),
    dispersed: notice("plain", "It has dispersed, and became no prototype."),
  }[group.status];
  const fetchPage = (cursor) => get(`${path}/emerging/${group.id}/samples`, { limit: 24, cursor });
  const about = [
    `${count(group.samples, "sample")} from `,
    moment(group.first_seen),
    " to ",
    moment(group.last_seen),
    ", the most central first",
  ];
  return [
    back,
    heading(group.suggested_name ? nameOf(group) : `Group ${group.id}`, about),
    fate,
    await paged("members", cardList(context), fetchPage, (member) => memberCard(context, member)),
  ];
}

/** A bound is an instant, or a date in the reader's zone. The end is not included. */
function periodInWords(from, to) {
  const isDate = (bound) => /^\d{4}-\d\d-\d\d$/.test(bound);
  const day = (bound, less) =>
    new Date(Date.parse(bound) - less).toLocaleDateString("en", { dateStyle: "medium", timeZone: "UTC" });
  const [start, end] = [from, to].map(
    (bound, less) => bound && (isDate(bound) ? day(bound, less) : dateAndTime(bound)),
  );
  if (!start || !end) return start ? `From ${start}` : `Until ${end}`;
  return start === end ? start : `${start} to ${end}`;
}

/** One stored or captured sample in full, and its neighbours. */
export async function similar(context) {
  const { all, get, href, model, path, query } = context;
  const found = query.capture
    ? (await all(`${path}/captures`)).find(({ id }) => id === query.capture)
    : await get(`${path}/samples/${encodeURIComponent(query.sample)}`);
  if (!found)
    throw new Problem("This sample is no longer among the captured ones. An update may have taken it.");
  const asked = query.capture ? { body: { samples: [found.sample] } } : { id: found.id };
  return [
    heading(
      "Similar samples",
      ["Nearest to ", h("code", found.id)],
      h("a.button", { href: href("try", query) }, "Explain it"),
    ),
    panel(
      null,
      h(
        ".columns",
        h(".subject", sampleView(model.input, found.sample)),
        h(
          ".facts",
          query.capture ? found.label != null && h("p", labelChip(found.label)) : sampleLabel(context, found),
          circumstances(found),
        ),
      ),
    ),
    later(() => neighbours(context, asked, NEIGHBOURS), "Looking…"),
  ];
}
