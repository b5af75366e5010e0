// What surrounds each view of a model: its navigation, and notices that follow the model's state.

import { may } from "./api.js";
import { button } from "./controls.js";
import { h } from "./dom.js";
import { count, describeInput, sentence } from "./format.js";
import { learnButton } from "./learning.js";
import { freshen, live, redraw } from "./live.js";
import { notice } from "./widgets.js";

const WATCH_SECONDS = 4;

export async function workspace(context, views, current, main) {
  const { get, path } = context;
  const jobsThatAre = async (status) =>
    (await get("v1/jobs", { model: context.model.name, status, limit: 1 })).items;
  const side = h("aside");
  let state = null;

  // The first answer is at hand, so no page waits for its notices.
  async function load() {
    if (!state) return { model: context.model };
    const [model, ...jobs] = await Promise.all([get(path), ...["running", "queued"].map(jobsThatAre)]);
    const [job] = jobs.flat();
    return { model, job: job && { id: job.id, kind: job.kind, status: job.status } };
  }

  function draw({ model, job }) {
    if (state !== JSON.stringify(model)) {
      const scrolled = side.querySelector("nav")?.scrollLeft ?? 0;
      redraw(side, navigation({ ...context, model }, views, current));
      side.querySelector("nav").scrollLeft = scrolled;
      if (state) freshen();
    }
    state = JSON.stringify(model);
    return noticesOf(context, views[current]?.trained || !context.version, current, model, job);
  }

  const notices = await live(context, load, draw, { seconds: WATCH_SECONDS, tag: ".notices" });
  freshen();
  return h(".workspace", side, h(".content", notices, main));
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
  return [about, h("nav", { "aria-label": "Model" }, links)];
}

/** `isPinned` views go on showing the version that they were opened with. */
function noticesOf(context, isPinned, view, model, job) {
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
  if (isPinned && model.active_version !== context.model.active_version) {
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
  return notice(
    "info",
    `Waiting to be learned: ${pending.join(" and ")}.`,
    learnButton({ ...context, model }, "plain"),
  );
}
