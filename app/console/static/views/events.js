import { may, queryString } from "../api.js";
import { paged } from "../controls.js";
import { h } from "../dom.js";
import { drivenBy, live } from "../live.js";
import { EVENT_TYPES, eventEntry } from "../news.js";
import { remembering } from "../places.js";
import { empty, heading, panel, select } from "../widgets.js";

const PAGE = 50;

/** Of one model, or of all that the key may see. */
export function events(context) {
  const address = `${context.path ?? "v1"}/events`;
  const types = Object.entries(EVENT_TYPES).map(([type, { name }]) => [type, name]);
  const type = remembering(
    "type",
    select([["", "All types"], ...types], { "aria-label": "Type", value: context.query.type ?? "" }),
  );

  function list(reading) {
    const fetchPage = (cursor) => reading.get(address, { type: type.value, limit: PAGE, cursor });
    const entry = (event) => eventEntry(event, { ways: waysFrom(event, !context.model) });

    async function draw(first) {
      if (!first.items.length)
        return empty(
          "No events",
          "New kinds, surges, fades, incidents, held versions and failed jobs are listed here.",
        );
      return panel(null, await paged(`events ${type.value}`, h("ul.entries"), fetchPage, entry, first));
    }

    return live(reading, fetchPage, draw, { seconds: 5 });
  }

  return [heading("Events", "The last recorded come first.", type), drivenBy(context, [type], list)];
}

/** Links from an event to what it is about, and to its samples if the key may see them. */
export function waysFrom({ type, model, prototype, data }, namesModel) {
  const link = (text, view, query) =>
    h("a", { href: `#/models/${model}/${view}${queryString(query)}` }, text);
  const samples = {
    kind_added: { prototype },
    kind_surged: { prototype, from: data.start, to: data.end },
    kind_faded: { prototype },
    kind_emerging: { group: data.group },
    incident_opened: { entity: data.entity, from: data.start, order: "oldest" },
    incident_closed: {
      entity: data.entity,
      from: data.start,
      to: data.end && new Date(Date.parse(data.end) + 1000).toISOString(),
    },
  }[type];
  return [
    namesModel && link(model, "overview"),
    type.startsWith("kind") && prototype != null && link("Prototype", `prototypes/${prototype}`),
    samples && may("write") && link("Samples", "samples", samples),
    type === "version_held" && link("See why", `versions/${data.version}`),
    type === "job_failed" && link("See why", `jobs/${data.job}`),
  ];
}
