// What surrounds each view of a model: its navigation, and notices that follow the model's state.

import { may, pause } from "./api.js";
import { fill, h } from "./dom.js";
import { count, describeInput, sentence } from "./format.js";
import { learnButton } from "./learning.js";
import { button, notice } from "./widgets.js";

const WATCH_SECONDS = 4;

export function workspace(context, views, current, main) {
  const notices = h(".notices");
  watch(context, current, notices);
  return h(".workspace", navigation(context, views, current), h(".content", notices, main));
}

function navigation({ model, href, within }, views, current) {
  const listed = Object.entries(views).filter(([, { group, scope }]) => group && may(scope ?? "read"));
  const counts = { prototypes: model.prototypes, review: model.captured_rows };
  const links = listed.map(([view, { name, group, trained }], index) => [
    group !== listed[index - 1]?.[1].group && h("small", group),
    h(
      "a",
      { href: trained ? within(view) : href(view), "aria-current": view === current && "page" },
      name,
      counts[view] > 0 && h("span.count", { "aria-hidden": "true" }, counts[view]),
    ),
  ]);
  const about = h(
    ".about",
    h("strong.clip", { title: model.name }, model.name),
    h("span", describeInput(model.input)),
    h("span", model.active_version ? `Version ${model.active_version} is active` : "Not trained"),
  );
  return h("aside", about, h("nav", { "aria-label": "Model" }, links));
}

async function watch(context, view, place) {
  const { get, path, signal } = context;
  const jobsThatAre = async (status) => (await get("v1/jobs", { model: model.name, status, limit: 1 })).items;
  let [model, shown] = [context.model, null];

  function draw(job) {
    const state = JSON.stringify([model, job?.id]);
    // Redrawing what hasn't changed would take the focus from its buttons.
    if (state !== shown) fill(place, noticesOf(context, view, model, job));
    shown = state;
  }

  draw();
  while (!signal.aborted) {
    try {
      draw((await Promise.all(["running", "queued"].map(jobsThatAre))).flat()[0]);
      do await pause(WATCH_SECONDS, signal);
      while (document.hidden);
      model = await get(path);
    } catch (error) {
      if (signal.aborted) return;
      if ([401, 404].includes(error.status)) return context.refresh();
      fill(place, notice("bad", error.message));
      shown = null;
      await pause(WATCH_SECONDS, signal).catch(() => {});
    }
  }
}

function noticesOf(context, view, model, job) {
  if (view === "jobs") return null;
  const link = (to, text) => h("a.button", { href: context.href(to) }, text);
  const held = model.held_versions.at(-1);
  const pending = [
    model.pending_rows > 0 && count(model.pending_rows, "sample"),
    model.pending_labels > 0 && count(model.pending_labels, "label"),
  ].filter(Boolean);
  if (!context.isActive) {
    const text = `You are looking at version ${context.version}, which is not the active one.`;
    return notice("warn", text, link(view, "Show the active version"));
  }
  if (model.active_version !== context.model.active_version) {
    return notice(
      "info",
      `Version ${model.active_version} is now active.`,
      button("Show it", context.refresh),
    );
  }
  if (job) {
    const text = `${sentence(job.kind)} job ${job.status === "queued" ? "waiting to start" : "running"}.`;
    return notice("info", text, link(`jobs/${job.id}`, "Watch it"));
  }
  if (view === "versions") return null;
  if (held > (model.active_version ?? 0)) {
    return notice("warn", `Version ${held} is held, and isn't serving.`, link(`versions/${held}`, "See why"));
  }
  if (!pending.length || ["label", "review"].includes(view)) return null;
  return notice("info", `Waiting to be learned: ${pending.join(" and ")}.`, learnButton(context, "plain"));
}
