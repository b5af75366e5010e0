import { activityPanel, liveDirectory } from "../activity.js";
import { session } from "../api.js";
import { directoryOf } from "../directory.js";
import { h } from "../dom.js";
import { count, sentence, whole } from "../format.js";
import { live } from "../live.js";
import { briefing, EVENT_TYPES, eventEntry, newsPanel } from "../news.js";
import { recall, remember } from "../places.js";
import { volumes } from "../volumes.js";
import { heading, later, moment, when } from "../widgets.js";
import { waysFrom } from "./events.js";

const EVENTS = 100;
const [FEWEST_SHOWN, MOST_SHOWN] = [4, 8];
const VISIT_MILLISECONDS = 30 * 60_000;
// A series has so many incidents that they would push the rest out of sight. They are only counted.
const NEWS = Object.keys(EVENT_TYPES).filter((type) => !type.startsWith("incident"));

export async function overview(context) {
  const { all, get, model, path } = context;
  const visit = lastVisit(`gmat.seen.${session.identity.id}.${model.name}`);
  const latest = async (type) => (await get(`${path}/events`, { type, limit: EVENTS })).items;

  async function load() {
    const [events, opened, groups, incidents, known] = await Promise.all([
      latest(NEWS),
      model.input.series ? latest("incident_opened") : [],
      all(`${path}/emerging`),
      model.input.series && all(`${path}/incidents`, { status: "open" }),
      liveDirectory(context),
    ]);
    return { events, opened, groups, incidents, known };
  }

  function draw({ events, opened, groups, incidents, known }) {
    visit.saw(["0", events[0]?.id, opened[0]?.id].filter(Boolean).sort().at(-1));
    return briefing(directoryOf(known), news(context, visit.before, events, opened), groups, incidents);
  }

  return [
    heading("Overview", "What is new, what is growing, and the samples behind it."),
    await live(context, load, draw, { seconds: 10 }),
    later(() => activityPanel(context, "Volumes", volumes)),
  ];
}

function news({ href }, before, events, opened) {
  const unreadIn = (list) => (before ? list.filter(({ id }) => id > before.id).length : 0);
  const [unread, incidents] = [unreadIn(events), unreadIn(opened)];
  const some = (n, noun) => n > 0 && `${n === EVENTS ? "at least " : ""}${count(n, noun)}`;
  const total = [some(unread, "event"), some(incidents, "incident")].filter(Boolean).join(" and ");
  const lead = before
    ? [`${sentence(total || "nothing")} since your last visit, `, when(before.time)]
    : "The latest events. From your next visit on, the new ones are marked.";
  const shown = events.slice(0, Math.min(MOST_SHOWN, Math.max(FEWEST_SHOWN, unread)));
  const entry = (event, at) => eventEntry(event, { isUnread: at < unread, ways: waysFrom(event) });
  const footnote = [
    unread > shown.length && h("a", { href: href("events") }, `${whole(unread - shown.length)} more new`),
    opened.length > 0 &&
      h(
        "small",
        "The last incident opened ",
        moment(opened[0].time),
        ". ",
        h("a", { href: href("events", { type: "incident_opened" }) }, "All incidents"),
      ),
  ];
  return newsPanel(lead, shown.map(entry), h("a", { href: href("events") }, "All events"), footnote);
}

/** This browser keeps the last event that each key saw. Soon after, Back and a reload are the same visit. */
function lastVisit(name) {
  const last = JSON.parse(localStorage.getItem(name));
  const isSame = recall("visit") && Date.now() - new Date(last?.time) < VISIT_MILLISECONDS;
  if (!isSame) remember("visit", { before: last });
  return {
    ...recall("visit"),
    saw: (id) => localStorage.setItem(name, JSON.stringify({ id, time: new Date() })),
  };
}
