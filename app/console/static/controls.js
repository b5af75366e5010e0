// Buttons, forms, dialogs and fields that do something. Each does it through `attempt`.

import { isConflict, replacing, respond } from "./api.js";
import { fill, h } from "./dom.js";
import { saveFile } from "./downloads.js";
import { recall, remember } from "./places.js";
import { announce, attempt } from "./saving.js";
import { field } from "./widgets.js";

/** A button whose `work` may take a while or fail. `look` is primary, danger, quiet or plain. */
export function button(text, work, look = "plain", attributes = {}) {
  const onclick = () => attempt(element, work, { lead: `"${element.ariaLabel ?? text}" failed.` });
  const element = h(`button.${look}`, { type: "button", onclick, ...attributes }, text);
  return element;
}

/** A form that shows, below its content, why `submit` failed. */
export function form(submit, ...children) {
  const place = h(".trouble");

  function onsubmit(event) {
    event.preventDefault();
    attempt(element, () => submit(event.submitter?.value), { place });
  }

  const element = h("form.stack", { onsubmit }, children, place);
  return element;
}

/** A dialog that closes once `submit` has succeeded. */
export function ask({ name, text, fields, verb, look = "primary", submit }) {
  async function accept() {
    await submit();
    dialog.close();
  }

  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const actions = h(".row.end", cancel, h(`button.${look}`, verb));
  const content = form(accept, h("h2", name), text && h("p", text), fields, actions);
  const dialog = h("dialog", { "aria-label": name, onclose: () => dialog.remove() }, content);
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * A dialog that replaces one text, and offers to undo that. `save` is as `replacing` takes it, and may give
 * `warnings`. An empty box saves null. `said` puts the saved value in words.
 */
export function askText({ name, label, hint, seen, offered = seen, list, save, said, mayUndo = true }) {
  const input = h("input", { value: offered ?? "", maxlength: 256, autocomplete: "off", list: list?.id });
  const replace = replacing(seen, save);
  let wasOthers = false; // undoing would then bring back a value that was already gone

  async function submit() {
    const value = input.value.trim() || null;
    const reply = await replace(value).catch((error) => {
      wasOthers ||= isConflict(error);
      throw error;
    });
    announce(said(value), mayUndo && !wasOthers && (() => replace(seen)), reply?.warnings);
  }

  ask({ name, fields: [field(label, input, hint), list], verb: "Save", submit });
  input.select();
}

const savings = new Set();

/** Waits for the boxes that are being saved, and fails if any on the page still isn't. */
export async function inputsSaved() {
  await Promise.all(savings);
  if (document.querySelector(".unsaved"))
    throw new Error("Something on this page isn't saved. Save it first.");
}

/**
 * A text box that calls `save` on Enter or when it is left, and is marked until that has succeeded.
 * `save` may give `warnings`.
 */
export function savedInput(name, attributes, save) {
  let [saved, warnings] = [attributes.value, []];
  const state = h("small");

  function mark() {
    const isUnsaved = element.classList.toggle("unsaved", input.value.trim() !== saved);
    state.textContent = isUnsaved ? "Not saved. Enter saves it." : warnings.join(" ");
  }

  async function flush() {
    while (input.value.trim() !== saved) {
      const value = input.value.trim();
      saved = null; // if no answer comes, the service may hold either
      warnings = (await save(value))?.warnings ?? [];
      saved = value;
    }
    mark();
  }

  let known = saved;

  async function commit() {
    const before = known;
    if (input.value.trim() === saved) return;
    await flush();
    known = saved;
    announce(`${name} saved.`, () => {
      input.value = known = before;
      mark();
      return flush();
    });
  }

  function onchange() {
    const saving = attempt(input, commit, { lead: `${name} "${input.value.trim()}" wasn't saved.` });
    savings.add(saving);
    saving.finally(() => savings.delete(saving));
  }

  const onkeydown = (event) => event.key === "Enter" && !event.isComposing && onchange();
  const input = h("input", { ...attributes, "aria-label": name, oninput: mark, onchange, onkeydown });
  const element = h(".saved-input", input, state);
  return element;
}

/** A secret that is shown this once, with a button that copies it. */
export function secretNotice(key, what, secret, notes = []) {
  const code = h("code.secret", secret);

  async function copy() {
    getSelection().selectAllChildren(code);
    // Over plain HTTP there is no `clipboard`.
    if (navigator.clipboard) await navigator.clipboard.writeText(secret);
    else if (!document.execCommand("copy")) throw new Error("Copy the selected text with the keyboard.");
    announce("Copied.");
  }

  const text = h(
    "p",
    "Copy ",
    what,
    " now. It isn't shown again: ",
    code,
    notes.map((note) => h("small.block", note)),
  );
  return h(".notice.good", { role: "status", "data-key": key }, text, button("Copy", copy));
}

/**
 * Fills `list` a page at a time, and gives it with its "Show more". `fetchPage` takes a cursor.
 * After Back it has as many pages as it had.
 */
export async function paged(name, list, fetchPage, draw, first) {
  let [page, pages] = [first ?? (await fetchPage()), 1];
  fill(list, page.items.map(draw));

  async function extend() {
    page = await fetchPage(page.next);
    list.append(...page.items.map(draw));
    pages += 1;
  }

  async function showMore() {
    const last = list.lastElementChild;
    await extend();
    remember(name, pages);
    more.hidden = !page.next;
    if (more.hidden) last?.nextElementSibling?.querySelector("a, button, input")?.focus();
  }

  while (page.next && pages < recall(name, 1)) await extend();
  const more = button("Show more", showMore, "more", { hidden: !page.next });
  return [list, more];
}

/** Saves the reply to a request as a file. */
export async function download(name, path, query) {
  saveFile(await (await respond("GET", path, { query })).blob(), name);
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
