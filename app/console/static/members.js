// Stored samples: a list of them to search and page through, and the neighbours of one.

import { liveDirectory } from "./activity.js";
import { send } from "./api.js";
import { paged } from "./controls.js";
import { directoryOf } from "./directory.js";
import { h } from "./dom.js";
import { apart, count, LOCAL_ZONE } from "./format.js";
import { sampleLabel } from "./labelling.js";
import { drivenBy } from "./live.js";
import { portrait } from "./novelty.js";
import { remembering } from "./places.js";
import { circumstances } from "./samples.js";
import { behindNotice } from "./volumes.js";
import { badge, select } from "./widgets.js";

const PAGE = 24;
const MEMBER_ORDERS = {
  "Newest first": { by: "time", order: "desc" },
  "Oldest first": { by: "time", order: "asc" },
  "Most typical first": { by: "typical", order: "asc" },
  "Strangest first": { by: "typical", order: "desc" },
};

/** `filter` is a query of the service's list of samples. */
export function memberList(context, directory, filter, firstOrder = "Newest first") {
  const box = h("input", {
    type: "search",
    maxlength: 256,
    placeholder: "Text, value, label or id",
    "aria-label": "Find samples",
  });
  const search = remembering("members.search", box);
  const orders = Object.keys(MEMBER_ORDERS).map((each) => [each, each]);
  const order = remembering(
    "members.order",
    select(orders, { "aria-label": "Order of samples", value: firstOrder }),
  );

  async function list({ get }) {
    const query = {
      ...filter,
      ...MEMBER_ORDERS[order.value],
      q: search.value,
      zone: LOCAL_ZONE,
      limit: PAGE,
    };
    const fetchPage = (cursor) =>
      get(`${context.path}/samples`, { ...query, cursor, wait: cursor ? 0 : null });
    const first = await fetchPage();
    const none = search.value.trim()
      ? "No stored sample matches."
      : "None is stored. Samples that were only recorded, or were erased since, can't be shown.";
    const draw = (member) =>
      memberCard(context, member, filter.prototype == null && directory.link(member.prototype));
    const total =
      first.total == null
        ? `${first.next ? "More than " : ""}${count(first.items.length, "match", "matches")}`
        : count(first.total, "stored sample");
    return [
      behindNotice(first),
      h("p.muted", { role: "status" }, first.items.length ? total : none),
      await paged(`members ${order.value} ${search.value}`, cardList(context), fetchPage, draw, first),
    ];
  }

  return [h(".row", search, order), drivenBy(context, [search, order], list)];
}

export const cardList = ({ model }, cards) => h(`ul.cards.${model.input.kind}`, cards);

/** A stored sample with its label, its time, its meta and the ways on from it. `lead` goes above those. */
export function memberCard(context, member, lead, answered) {
  const { href, model } = context;
  const link = (view, text) => h("a.button.quiet", { href: href(view, { sample: member.id }) }, text);
  return h(
    "li.card.member",
    { "data-key": member.id },
    portrait(context, member),
    h(
      ".facts",
      lead,
      member.is_novel && h("p", badge("Novel", "warn")),
      sampleLabel(context, member, answered),
      circumstances(member),
    ),
    h(".tools", model.active_version && [link("similar", "Similar"), link("try", "Explain")]),
  );
}

/** The stored samples nearest to the stored one with this `id`, or to the one in a request's `body`. */
export async function neighbours(context, { id, body }, top) {
  const { path, signal } = context;
  const [reply, known] = await Promise.all([
    send(body ? "POST" : "GET", `${path}/similar`, { body, signal, query: { sample_id: id, top } }),
    liveDirectory(context),
  ]);
  const directory = directoryOf(known);
  const found = reply.results[0].neighbours;
  const distances = found.map(({ distance }) => distance);
  const card = (each) =>
    memberCard(context, each, [
      directory.link(each.prototype),
      h("small", `Distance ${apart(each.distance, distances)}`),
    ]);
  return [
    behindNotice(reply),
    found.length ? cardList(context, found.map(card)) : h("p.muted", "No other sample is stored."),
  ];
}
