// The parts that every view is made of.

import { fill, h } from "./dom.js";
import { ago, percent, sentence, whole } from "./format.js";

const TONES = {
  active: "good",
  learned: "good",
  succeeded: "good",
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
export const when = (time) => h("time", { title: new Date(time).toLocaleString() }, ago(time));
export const loading = (text = "Loading…") => h("p.loading", { role: "status" }, text);
export const notice = (tone, text, ...actions) => h(`.notice.${tone}`, h("p", text), actions);
export const failure = (error) => h(".notice.bad", { role: "alert" }, h("p", error.message));
export const panel = (name, ...children) => h("section.panel", name && h("h2", name), children);
export const empty = (name, text, ...actions) => h(".empty", h("h2", name), h("p", text), h(".row", actions));

export function heading(name, text, ...actions) {
  return h("header.heading", h("div", h("h1", name), text && h("p.muted", text)), h(".row", actions));
}

export function field(label, control, hint) {
  return h(".field", h("label", h("span", label), control), hint && h("small", hint));
}

export function checkbox(label, attributes) {
  return h("label.check", h("input", { type: "checkbox", ...attributes }), label);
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
function tableRow(names, cells) {
  return h("tr", ...cells.map((content, index) => h("td", { "data-name": names[index] }, h("div", content))));
}

/** A table that draws a page of its items at a time. */
export function longTable(names, items, cells, page = 50) {
  const box = table(names, []);
  const body = box.querySelector("tbody");
  const more = h("button.more", { type: "button", onclick: extend });

  function extend() {
    for (const item of items.slice(body.rows.length, body.rows.length + page)) {
      body.append(tableRow(names, cells(item)));
    }
    more.hidden = body.rows.length === items.length;
    more.textContent = `Show more (${whole(items.length - body.rows.length)} left)`;
  }

  extend();
  return [box, more];
}

/** A place that shows what `make` resolves to, or why it failed. */
export function later(make, text) {
  const place = h("div", loading(text));
  make().then(
    (content) => fill(place, content),
    (error) => wasLeft(error) || fill(place, failure(error)),
  );
  return place;
}

export function toast(text, tone = "plain") {
  const message = h(`.toast.${tone}`, { onclick: () => message.remove() }, text);
  fill(document.getElementById("toasts"), message);
  setTimeout(() => message.remove(), tone === "bad" ? 15_000 : 4000);
}

/** Runs one `work` at a time for an element. It isn't disabled meanwhile, as that would drop the focus. */
async function busy(element, work, onError) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    if (!wasLeft(error)) onError(error);
  } finally {
    element.ariaBusy = null;
  }
}

/** A button whose `work` may take a while or fail. `look` is primary, danger, quiet or plain. */
export function button(text, work, look = "plain", attributes = {}) {
  const onclick = () => busy(element, work, (error) => toast(error.message, "bad"));
  const element = h(`button.${look}`, { type: "button", onclick, ...attributes }, text);
  return element;
}

/** A form that shows, below its content, why `submit` failed. */
export function form(submit, ...children) {
  const trouble = h(".trouble");

  function onsubmit(event) {
    event.preventDefault();
    fill(trouble);
    const work = () => submit(event.submitter?.value);
    busy(element, work, (error) => fill(trouble, failure(error)));
  }

  const element = h("form.stack", { onsubmit }, children, trouble);
  return element;
}

/** A dialog that closes once `submit` has succeeded. */
export function ask({ name, text, fields, verb, look = "primary", submit }) {
  async function accept() {
    await submit();
    dialog.close();
  }

  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const dialog = h(
    "dialog",
    { "aria-label": name, onclose: () => dialog.remove() },
    form(
      accept,
      h("h2", name),
      text && h("p", text),
      fields,
      h(".row.end", cancel, h(`button.${look}`, verb)),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

export function dropZone({ text, hint, accept, multiple, take }) {
  function choose() {
    const files = [...input.files];
    input.value = "";
    if (files.length) take(files);
  }

  function hover(event) {
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop" && event.dataTransfer.files.length) take([...event.dataTransfer.files]);
  }

  const input = h("input.unseen", { type: "file", accept, multiple, onchange: choose });
  const listeners = { ondragover: hover, ondragleave: hover, ondrop: hover };
  const zone = h("label.drop", listeners, input, h("strong", text), h("small", hint));
  return zone;
}
