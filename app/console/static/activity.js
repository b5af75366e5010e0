// Reads a model's counts over time, a screen of periods at once, and keeps them fresh.

import { may } from "./api.js";
import { calendar, endOfChart, stepFor } from "./calendar.js";
import { directoryOf } from "./directory.js";
import { fill, h } from "./dom.js";
import { LOCAL_ZONE } from "./format.js";
import { drivenBy, live } from "./live.js";
import { recall, remember } from "./places.js";
import { Portraits } from "./portraits.js";
import { behindNotice, stepChoice } from "./volumes.js";
import { panel } from "./widgets.js";

/** The active version's prototypes, with links to their pages and, if the key may see them, their samples. */
export async function liveDirectory(context) {
  const { all, href, model, path } = context;
  const portraits = new Portraits(context, null);
  const prototypes = await all(`${path}/prototypes`);
  return {
    prototypes,
    link: (prototype) => portraits.link(prototype),
    input: model.input,
    samples: (query) => may("write") && href("samples", query),
  };
}

/** A panel whose controls choose the periods. `draw` takes the directory, the calendar and the counts. */
export async function activityPanel(context, name, draw, prototype) {
  const address = `${context.path}/activity`;
  const edge = async ({ get }, order, to) => {
    const { items } = await get(address, { step: "hour", order, limit: 1, prototype, to, wait: 0 });
    return items.length ? Date.parse(items[0].start) : null;
  };
  // A few samples with a wrong year must not hide the rest.
  const latestOf = async (reading) =>
    (await edge(reading, "desc", Date.now() / 1000 + 86_400)) ?? edge(reading, "desc");
  const [first, latest] = await Promise.all([edge(context, "asc"), latestOf(context)]);
  const step = stepChoice(first == null ? "day" : stepFor(first, latest));
  const turns = h(".row.tight");

  function turn(text, by) {
    function onclick({ target }) {
      if (target.ariaDisabled === "true") return;
      remember(`pages.${step.value}`, Math.max(0, pages() + by));
      turns.dispatchEvent(new Event("input"));
    }

    return h("button.quiet", { type: "button", onclick, "data-repeats": true }, text);
  }

  const pages = () => recall(`pages.${step.value}`, 0);
  const [earlier, following] = [turn("Earlier", 1), turn("Later", -1)];

  function show(reading) {
    const [chosen, back] = [step.value, pages()];

    async function load() {
      const end = endOfChart(chosen, (await latestOf(reading)) ?? Date.now(), Date.now());
      const dates = calendar(chosen, LOCAL_ZONE, end, back);
      const query = {
        step: chosen,
        zone: LOCAL_ZONE,
        from: dates.periods[0].from,
        to: dates.periods.at(-1).to,
        prototype,
        wait: 1,
      };
      const [reply, known, start] = await Promise.all([
        reading.get(address, query),
        liveDirectory(reading),
        edge(reading, "asc"),
      ]);
      const rest = reply.next ? await reading.all(address, { ...query, limit: null }, reply.next) : [];
      return {
        ...reply,
        items: [...reply.items, ...rest],
        dates,
        known,
        hasEarlier: start != null && start < end && dates.indexOf(new Date(start).toISOString()) < 0,
      };
    }

    function redrawn(data) {
      earlier.ariaDisabled = !data.hasEarlier;
      following.ariaDisabled = !back;
      return [behindNotice(data), draw(directoryOf(data.known), data.dates, data.items)];
    }

    return live(reading, load, redrawn, { isSettled: ({ behind, stalled }) => !behind || stalled });
  }

  fill(turns, earlier, following);
  const top = h(
    ".row.apart",
    h("div", h("h2", name), h("small", `By the clocks of ${LOCAL_ZONE}`)),
    h(".row", turns, step),
  );
  return panel(null, top, drivenBy(context, [step, turns], show));
}
