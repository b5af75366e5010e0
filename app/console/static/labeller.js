// Asks for one label after another, from the keyboard.

import { isConflict, replacing } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";
import { giveAnswer } from "./labelling.js";
import { neighbours } from "./members.js";
import { circumstances, sampleView } from "./samples.js";
import { announce, attempt, dismissal } from "./saving.js";
import { field, later, meter, notice, panel } from "./widgets.js";

const SUGGESTIONS = 12;
const NEAREST = 4;

/**
 * `labels` are those known so far, and gains the new ones. `finish` runs once every answer is saved, and
 * `reopen` when a question is shown after that. Gives the element, and `resume`, which shows the last one.
 */
export function labeller(context, picks, labels, { finish, reopen }) {
  const { model } = context;
  const [about, nearest] = [h(".facts"), h("div")];
  const answers = new Map();
  const unsaved = new Map();
  const remarks = h(".notices", { role: "status" });
  const savers = picks.map(({ sample_id }) =>
    replacing(null, (label, expected, action) => giveAnswer(context, { sample_id, label, expected, action })),
  );
  const [progress, shown, reason, trouble] = [h(".share"), h(".subject"), h("p.muted"), h(".trouble")];
  const options = h(".row", { id: "suggestions", role: "listbox", "aria-label": "Known labels" });
  const input = h("input", {
    role: "combobox",
    "aria-controls": "suggestions",
    "aria-expanded": "true",
    "data-focus": true,
    autocomplete: "off",
    maxlength: 256,
    oninput: () => {
      wasEdited = true;
      suggest();
    },
    onkeydown,
  });
  let [at, matches, highlighted, wasEdited, isEnding] = [0, [], -1, false, false];

  function show(index) {
    [at, wasEdited, isEnding] = [index, false, false];
    const earlier = answers.get(at);
    if (element.hidden) reopen();
    element.hidden = false;
    fill(progress, meter(at / picks.length), `${at + 1} of ${picks.length}`);
    fill(shown, sampleView(model.input, picks[at].sample));
    fill(reason, picks[at].reason.replace(/^./, sentence));
    fill(about, circumstances(picks[at]));
    showNearest();
    input.value = "";
    const lead = unsaved.has(at) ? "Not saved yet" : "Your answer was";
    input.placeholder = earlier ? `${lead}: ${earlier.label ?? earlier.action}` : "Type a label";
    back.disabled = at === 0;
    suggest();
    input.focus();
  }

  function showNearest() {
    const { sample_id: id } = picks[at];
    fill(nearest, alike.open && later(() => neighbours(context, { id }, NEAREST)));
  }

  function suggest() {
    const typed = input.value.trim().toLowerCase();
    matches = [...labels].filter((label) => label.toLowerCase().includes(typed)).slice(0, SUGGESTIONS);
    const option = (label, index) =>
      h("bdi.chip", { id: `suggestion-${index}`, role: "option", onclick: () => answer({ label }) }, label);
    fill(options, matches.map(option));
    highlight(-1);
  }

  function highlight(index) {
    highlighted = index;
    [...options.children].forEach((option, each) => (option.ariaSelected = each === index));
    input.setAttribute("aria-activedescendant", index < 0 ? "" : `suggestion-${index}`);
  }

  /** Moves on at once and saves in order behind the scenes, so that no keystroke waits for the network. */
  function answer(given) {
    answers.set(at, given);
    unsaved.set(at, given);
    if (given.label) labels.add(given.label);
    advance();
  }

  function advance() {
    const next = picks.findIndex((_, index) => index > at && !answers.has(index));
    if (next < 0) return end();
    show(next);
    save();
  }

  function end() {
    show(at);
    isEnding = true;
    save();
  }

  function save() {
    element.classList.toggle("unsaved", unsaved.size > 0);
    attempt(trouble, flush, { place: trouble });
  }

  /** It stays until it is dismissed or its question is answered again, as the person has moved on by now. */
  function remark(index, text) {
    const again = h("button", { type: "button", onclick: () => show(index) }, "Go back to it");
    const message = notice("warn", `Answer ${index + 1} ${text}`, again);
    message.dataset.index = index;
    message.append(dismissal(message));
    remarks.append(message);
  }

  async function saveOne(index, { label = null, action }) {
    remarks.querySelector(`[data-index="${index}"]`)?.remove();
    try {
      const { warnings } = await savers[index](label, action);
      if (warnings) remark(index, `is saved. ${warnings.join(" ")}`);
    } catch (error) {
      if (error.status === 410) return remark(index, "wasn't saved. Its sample was erased meanwhile.");
      if (!isConflict(error)) throw error;
      answers.delete(index);
      remark(index, `wasn't saved. ${error.message}`);
    }
  }

  /** One answer that is refused holds up no other. A map's loop also reaches what is added meanwhile. */
  async function flush() {
    const errors = new Map();
    for (const [index, given] of unsaved) {
      await saveOne(index, given).catch((error) => errors.set(index, error));
      if (errors.has(index)) continue;
      const latest = unsaved.get(index);
      unsaved.delete(index);
      if (latest !== given) unsaved.set(index, latest);
    }
    element.classList.toggle("unsaved", unsaved.size > 0);
    if (errors.size) {
      const which =
        errors.size > 1 ? `${errors.size} answers weren't` : `Answer ${[...errors.keys()][0] + 1} wasn't`;
      throw new Error(`${which} saved. ${[...errors.values()][0].message} Enter tries again.`);
    }
    if (!isEnding) return;
    await finish(picks.length - answers.size);
    element.hidden = true;
  }

  function dismiss() {
    const [index, before] = [at, answers.get(at)];
    answer({ action: "irrelevant" });
    announce(`Sample ${index + 1} is marked as not relevant.`, async () => {
      if (before) answers.set(index, before);
      else answers.delete(index);
      unsaved.set(index, before?.label ? before : { label: null });
      show(index);
      save();
    });
  }

  function accept() {
    const label = matches[highlighted] ?? input.value.trim();
    if (label) answer({ label });
    else if (unsaved.size || isEnding) save();
  }

  function onkeydown(event) {
    if (event.isComposing || event.altKey || event.ctrlKey || event.metaKey) return;
    const step = (by) => highlight(((highlighted + 1 + by + matches.length + 1) % (matches.length + 1)) - 1);
    const always = { Enter: accept, ArrowDown: () => step(1), ArrowUp: () => step(-1) };
    // While there is text these keys edit it. Delete does nothing more after that, or one too many would answer.
    const whenEmpty = { ArrowRight: skip, ArrowLeft: back, ...(!wasEdited && { Delete: irrelevant }) };
    if (event.key in always) always[event.key]();
    else if (event.key in whenEmpty && !input.value && !event.repeat) whenEmpty[event.key].click();
    else return;
    event.preventDefault();
  }

  const action = (look, text, key, onclick) =>
    h(`button.${look}`, { type: "button", onclick }, text, h("kbd", key));
  const skip = action("plain", "Skip", "→", () => (answers.has(at) ? advance() : answer({ action: "skip" })));
  const irrelevant = action("plain", "Not relevant", "Del", dismiss);
  const back = action("quiet", "Back", "←", () => show(at - 1));
  const stop = h("button.quiet", { type: "button", onclick: end }, "End this round");
  const alike = h(
    "details",
    { ontoggle: showNearest, hidden: !model.active_version },
    h("summary", "Similar samples"),
    nearest,
  );
  const element = panel(
    null,
    progress,
    h(
      ".columns",
      h(".stack", { "aria-live": "polite" }, shown, about, reason),
      h(
        ".stack",
        field("Label", input, "↓ and ↑ choose among the known labels."),
        options,
        h(".row", action("primary", "Save", "Enter", accept), skip, irrelevant, back, stop),
        trouble,
      ),
    ),
    alike,
  );
  show(0);
  return { element: [remarks, element], resume: () => show(at) };
}
