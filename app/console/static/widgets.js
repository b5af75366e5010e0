// The parts that every view is made of.

import { fill, h } from "./dom.js";
import { ago, dateAndTime, percent, sentence, title, whole } from "./format.js";
import { recall, remember } from "./places.js";

const TONES = {
  active: "good",
  learned: "good",
  succeeded: "good",
  delivered: "good",
  running: "info",
  queued: "info",
  pending: "info",
  held: "warn",
  failed: "bad",
};

export const wasLeft = (error) => error.name === "AbortError";

export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const statusBadge = (status) => badge(sentence(status), TONES[status]);
export const labelChip = (label) => h("bdi.chip", { title: label }, label);
export const when = (time) =>
  h("time.ago", { datetime: time, title: new Date(time).toLocaleString() }, ago(time));
export const moment = (time, zone) => h("time", { datetime: time }, dateAndTime(time, zone));
export const loading = (text = "Loading…") => h("p.loading", { role: "status" }, text);
export const notice = (tone, text, ...actions) => h(`.notice.${tone}`, h("p", text), actions);
export const failure = (error) => h(".notice.bad", { role: "alert" }, h("p", error.message));
export const panel = (name, ...children) => h("section.panel", name && h("h2", name), children);
export const empty = (name, text, ...actions) => h(".empty", h("h2", name), h("p", text), h(".row", actions));

/** A prototype's name. One that nobody gave looks, and is read out, as a suggestion. */
export function nameOf(prototype) {
  const text = title(prototype);
  if (prototype.name != null || prototype.suggested_name == null) return h("bdi.clip", { title: text }, text);
  return h("bdi.clip.suggested", { title: `Suggested name: ${text}` }, text);
}

export function heading(name, text, ...actions) {
  return h("header.heading", h("div", h("h1", name), text && h("p.muted", text)), h(".row", actions));
}

export function field(label, control, hint) {
  return h(".field", h("label", h("span", label), control), hint && h("small", hint));
}

export function checkbox(label, attributes) {
  return h("label.check", h("input", { type: "checkbox", ...attributes }), label);
}

/** A group of boxes for pairs of a value and its text. `chosen` gives the ticked values, or null for none. */
export function checkboxes(name, options, hint) {
  const boxes = h(
    ".boxes",
    options.map(([value, text]) => checkbox(h("bdi.clip", text), { value })),
  );
  const ticked = () => [...boxes.querySelectorAll(":checked")].map(({ value }) => value);
  return {
    element: h("fieldset.field", h("legend", name), boxes, h("small", hint)),
    chosen: () => (ticked().length ? ticked() : null),
  };
}

/** `options` are pairs of a value and its text. */
export function select(options, attributes) {
  return h(
    "select",
    attributes,
    options.map(([value, text]) => h("option", { value }, text)),
  );
}

export function meter(share, tint) {
  const width = `${100 * Math.min(1, Math.max(0, share))}%`;
  return h("span.meter", { style: tint && { "--tint": tint } }, h("span", { style: { width } }));
}

/** Rows of a name, a bar and its share. */
export function bars(rows) {
  const line = ({ name, share, tint }) => h("li", h("bdi.clip", name), meter(share, tint), percent(share));
  return h("ul.bars", rows.map(line));
}

export function figures(pairs) {
  return h(
    "dl.figures",
    pairs.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

export function table(names, rows) {
  const head = h("thead", h("tr", ...names.map((name) => h("th", { scope: "col" }, name))));
  return h(".scroll", h("table", head, h("tbody", ...rows.map((cells) => tableRow(names, cells)))));
}

/** Each cell carries its column's name, which a phone shows in place of the head. */
function tableRow(names, cells, key) {
  return h(
    "tr",
    { "data-key": key },
    ...cells.map((content, index) => h("td", { "data-name": names[index] }, h("div", content))),
  );
}

/** A table that draws a page of its items at a time. After Back, or a redraw, it is as long as it was. */
export function longTable(names, items, cells, page = 50) {
  const box = table(names, []);
  const body = box.querySelector("tbody");
  const more = h("button.more", { type: "button", onclick: showMore, "data-repeats": true });

  function extend(length) {
    for (const item of items.slice(body.rows.length, length)) {
      body.append(tableRow(names, cells(item), item.id ?? item.number));
    }
    more.hidden = body.rows.length === items.length;
    more.textContent = `Show more (${whole(items.length - body.rows.length)} left)`;
  }

  function showMore() {
    extend(body.rows.length + page);
    remember(names.join(), body.rows.length);
  }

  extend(Math.max(page, recall(names.join(), 0)));
  return [box, more];
}

/** A place that shows what `make` resolves to, or why it failed. */
export function later(make, text) {
  const place = h(".stack", loading(text));
  make().then(
    (content) => fill(place, content),
    (error) => wasLeft(error) || fill(place, failure(error)),
  );
  return place;
}
