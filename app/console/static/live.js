// The one way for a screen to stay fresh: its parts are read again now and then, and after any change.

import { changes, reader } from "./api.js";
import { fill, h } from "./dom.js";
import { ago } from "./format.js";
import { describeControl, findControl } from "./places.js";
import { later } from "./widgets.js";

const USUAL_SECONDS = 20;
const TYPING_MILLISECONDS = 250;

const stale = document.getElementById("stale");
const parts = new Set();

/**
 * Resolves to an element with what `draw` makes of what `load` gives, and redraws it when that changes.
 * Data that is not `isSettled` is read again at once.
 * It waits while a person types or selects text in it, has not saved what they typed, or has a dialog open.
 */
export async function live(
  { signal, refresh },
  load,
  draw,
  { seconds = USUAL_SECONDS, tag = ".stack", isSettled = () => true } = {},
) {
  const place = h(tag, { tabindex: -1 });
  let [shown, timer, turn] = [undefined, 0, 0];

  async function update() {
    const mine = ++turn;
    const data = await load();
    const state = JSON.stringify(data);
    if (!isSettled(data)) again(1);
    if (state === shown || mine !== turn) return;
    const content = await draw(data);
    if (mine !== turn) return;
    if (isInUse(place)) return again(1);
    redraw(place, content);
    shown = state;
  }

  function again(wait) {
    clearTimeout(timer);
    timer = setTimeout(look, 1000 * wait);
  }

  async function look() {
    if (signal.aborted || document.hidden) return;
    clearTimeout(timer);
    timer = 0;
    try {
      await update();
      part.error = null;
    } catch (error) {
      if (signal.aborted) return;
      if ([401, 404].includes(error.status)) return refresh();
      part.error = error;
    }
    if (!timer) again(part.error ? Math.min(seconds, 4) : seconds);
    tellStaleness();
  }

  const part = { soon: () => again(0.05), error: null };
  await update();
  signal.throwIfAborted();
  parts.add(part);
  signal.addEventListener("abort", () => parts.delete(part) && tellStaleness());
  if (!timer) again(seconds);
  return place;
}

/** A place that shows what `make` resolves to, anew whenever one of the `controls` changes. */
export function drivenBy(context, controls, make) {
  const place = h("div");
  let [run, timer] = [new AbortController(), 0];

  function show() {
    run.abort();
    run = new AbortController();
    const signal = AbortSignal.any([run.signal, context.signal]);
    const height = `${place.offsetHeight}px`; // held while it loads, so that the page doesn't jump
    place.style.minHeight = height;
    const content = () =>
      make({ ...context, ...reader(signal), signal }).finally(
        () => signal.aborted || (place.style.minHeight = ""),
      );
    fill(place, later(content));
  }

  for (const control of controls) {
    control.addEventListener("input", () => {
      clearTimeout(timer);
      timer = setTimeout(show, control.type === "search" ? TYPING_MILLISECONDS : 0);
    });
  }
  show();
  return place;
}

/** Has every live part read again now. */
export function freshen() {
  for (const part of parts) part.soon();
}

function isInUse(place) {
  if (!place.isConnected) return false;
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && place.contains(selection.anchorNode);
  return (
    isSelected ||
    Boolean(place.querySelector(":is(input, select):focus, .unsaved") ?? document.querySelector("dialog"))
  );
}

/** As `fill`, but the focus and what was unfolded stay. */
export function redraw(place, content) {
  const focused = place.contains(document.activeElement) && describeControl(document.activeElement);
  const opened = [...place.querySelectorAll("details[open] > summary")].map(describeControl);
  fill(place, content);
  for (const summary of opened)
    findControl(place, summary)?.closest("details")?.toggleAttribute("open", true);
  if (focused) (findControl(place, focused) ?? place).focus({ preventScroll: true });
}

function tellStaleness() {
  const error = [...parts].find((part) => part.error)?.error;
  const text = error ? `This page may be out of date. ${error.message}` : "";
  if (stale.textContent !== text) fill(stale, error && h(".toast.warn", text));
  for (const time of document.querySelectorAll("time.ago")) {
    if (time.textContent !== ago(time.dateTime)) time.textContent = ago(time.dateTime);
  }
}

changes.addEventListener("change", freshen);
document.addEventListener("visibilitychange", freshen);
addEventListener("online", freshen);
