// Asks for one label after another, from the keyboard.

import { post } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";
import { sampleView } from "./samples.js";
import { failure, field, meter, panel, toast, wasLeft } from "./widgets.js";

const SUGGESTIONS = 12;

/** `labels` are those known so far, and gains the new ones. `finish` runs once every answer is saved. */
export function labeller({ model, path }, picks, labels, finish) {
  const answers = new Map();
  const unsaved = new Set();
  const [progress, shown, reason, trouble] = [h(".share"), h(".subject"), h("p.muted"), h(".trouble")];
  const options = h(".row", { id: "suggestions", role: "listbox", "aria-label": "Known labels" });
  const input = h("input", {
    role: "combobox",
    "aria-controls": "suggestions",
    "aria-expanded": "true",
    "data-focus": true,
    autocomplete: "off",
    maxlength: 256,
    oninput: suggest,
    onkeydown,
  });
  let [at, matches, highlighted, saving] = [0, [], -1, Promise.resolve()];

  const isSettled = (index) => answers.has(index) && !unsaved.has(index);

  function show(index) {
    at = index;
    const earlier = answers.get(at);
    fill(progress, meter(at / picks.length), `${at + 1} of ${picks.length}`);
    fill(shown, sampleView(model.input, picks[at].sample));
    fill(reason, picks[at].reason.replace(/^./, sentence));
    input.value = "";
    input.placeholder = earlier ? `Your answer was: ${earlier.label ?? earlier.action}` : "Type a label";
    back.disabled = at === 0;
    suggest();
    input.focus();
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
    const index = at;
    answers.set(index, given);
    if (given.label) labels.add(given.label);
    const body = { labels: [{ sample_id: picks[index].sample_id, ...given }] };
    saving = saving.then(async () => {
      try {
        await post(`${path}/labels`, body);
        unsaved.delete(index);
        if (!unsaved.size) fill(trouble);
      } catch (error) {
        // A sample that was erased meanwhile can't be answered, so it isn't asked again.
        if (error.status !== 410) unsaved.add(index);
        fill(trouble, failure({ message: `Answer ${index + 1} wasn't saved. ${error.message}` }));
      }
    });
    advance();
  }

  function advance() {
    const next = picks.findIndex((_, index) => index > at && !isSettled(index));
    if (next >= 0) return show(next);
    input.value = "";
    saving
      .then(() => (unsaved.size ? show(Math.min(...unsaved)) : finish()))
      .catch((error) => wasLeft(error) || toast(error.message, "bad"));
  }

  function accept() {
    const label = matches[highlighted] ?? input.value.trim();
    if (label) answer({ label });
  }

  function onkeydown(event) {
    if (event.isComposing || event.altKey || event.ctrlKey || event.metaKey) return;
    const step = (by) => highlight(((highlighted + 1 + by + matches.length + 1) % (matches.length + 1)) - 1);
    const always = { Enter: accept, ArrowDown: () => step(1), ArrowUp: () => step(-1) };
    // While there is text these keys edit it, and one that is held down must not run on past its end.
    const whenEmpty = { ArrowRight: skip, ArrowLeft: back, Delete: irrelevant };
    if (event.key in always) always[event.key]();
    else if (event.key in whenEmpty && !input.value && !event.repeat) whenEmpty[event.key].click();
    else return;
    event.preventDefault();
  }

  const action = (look, text, key, onclick) =>
    h(`button.${look}`, { type: "button", onclick }, text, h("kbd", key));
  const skip = action("plain", "Skip", "→", () => (isSettled(at) ? advance() : answer({ action: "skip" })));
  const irrelevant = action("plain", "Not relevant", "Del", () => answer({ action: "irrelevant" }));
  const back = action("quiet", "Back", "←", () => show(at - 1));
  show(0);
  return panel(
    null,
    progress,
    h(
      ".columns",
      h(".stack", { "aria-live": "polite" }, shown, reason),
      h(
        ".stack",
        field("Label", input, "↓ and ↑ choose among the known labels."),
        options,
        h(".row", action("primary", "Save", "Enter", accept), skip, irrelevant, back),
        trouble,
      ),
    ),
  );
}
