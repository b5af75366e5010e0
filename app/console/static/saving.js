// The one way to change something: it acts once, a failure stays until it is dealt with, and Undo is offered.

import { fill, h } from "./dom.js";
import { failure, wasLeft } from "./widgets.js";

const SAID_SECONDS = 4;
const UNDO_SECONDS = 8;

const [troubles, toasts] = ["troubles", "toasts"].map((id) => document.getElementById(id));
const failures = new WeakMap();
let [undoable, postponed, settling] = [null, null, null];

/**
 * Runs one `work` at a time for its `owner`, which isn't disabled meanwhile, as that would drop the focus.
 * A failure shows in `place`, or else at the foot of every page, after the words in `lead`.
 */
export async function attempt(owner, work, options = {}) {
  if (owner.ariaBusy) return;
  owner.ariaBusy = "true";
  if (postponed || settling) await settle();
  await run(owner, work, options);
}

async function run(owner, work, options) {
  let message = null;
  try {
    await work();
  } catch (error) {
    if (!wasLeft(error)) message = [options.lead, error.message].filter(Boolean).join(" ");
  }
  owner.ariaBusy = null;
  failures.get(owner)?.remove();
  if (message == null) return;
  const isInPlace = options.place?.isConnected;
  const shown = isInPlace ? failure({ message }) : trouble(message, () => attempt(owner, work, options));
  (isInPlace ? options.place : troubles).append(shown);
  failures.set(owner, shown);
}

function trouble(message, retry) {
  const element = h(
    ".toast.bad",
    { role: "alert" },
    h("p", message),
    h("button", { type: "button", onclick: retry }, "Try again"),
  );
  element.append(dismissal(element));
  return element;
}

export const dismissal = (message) =>
  h("button", { type: "button", onclick: () => message.remove() }, "Dismiss");

/** Says what was done. `undo` takes it back. With `warnings` it stays until it is dismissed. */
export function announce(text, undo, warnings = []) {
  const control = h("button");
  const lead = "It wasn't undone.";
  const takeBack = undo && (() => attempt(control, () => undo().then(() => announce("Undone.")), { lead }));
  const message = say([text, ...warnings].join(" "), takeBack);
  if (!warnings.length) return;
  message.classList.add("warn");
  message.append(dismissal(message));
}

/**
 * For what the service can't take back: `work` waits until the offer to undo it ends, something else is
 * done, or the page is left. `restore` puts the screen back, after an undo or a failure.
 */
export function postpone({ text, lead, work, restore }) {
  const message = say(text, () => {
    postponed = null;
    restore();
  });
  postponed = () => {
    message.remove();
    const restoring = (error) => Promise.reject(error).finally(restore);
    return run(message, () => work().catch(restoring), { lead });
  };
}

/** Does what was postponed, and resolves once that has ended in any way. */
export function settle() {
  if (postponed) settling = postponed().finally(() => (settling = null));
  postponed = null;
  return settling;
}

function say(text, undo) {
  settle();

  function takeBack() {
    message.remove();
    undo();
  }

  function expire() {
    if (!message.isConnected || message.matches(".warn")) return;
    if (message.matches(":hover, :focus-within")) return setTimeout(expire, 1000);
    message.remove();
    settle();
  }

  const keys = "Control+Z";
  undoable = undo && h("button", { type: "button", onclick: takeBack, "aria-keyshortcuts": keys }, "Undo");
  const message = h(".toast", h("p", text), undoable);
  fill(toasts, message);
  setTimeout(expire, 1000 * (undo ? UNDO_SECONDS : SAID_SECONDS));
  return message;
}

// A double click's second click would land on whatever the first one brought under the pointer.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("button:not([data-repeats]), [role=option]")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

addEventListener(
  "keydown",
  (event) => {
    const isTyping = event.target.matches("input:not([type=checkbox]), textarea") && event.target.value;
    const isUndo = event.key === "z" && (event.ctrlKey || event.metaKey);
    if (isUndo && !isTyping && undoable?.isConnected) undoable.click();
    else if (!(event.key === "Enter" && event.repeat && !event.shiftKey)) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

addEventListener("pagehide", settle);
addEventListener("beforeunload", (event) => document.querySelector(".unsaved") && event.preventDefault());
