import { may, post } from "../api.js";
import { button } from "../controls.js";
import { fill, h } from "../dom.js";
import { count, sentence } from "../format.js";
import { follow, isOpen } from "../learning.js";
import { live } from "../live.js";
import { cyclesPanel, reportView } from "../report.js";
import { empty, failure, heading, longTable, notice, panel, statusBadge, wasLeft, when } from "../widgets.js";
import { inScreenWords } from "../wording.js";
import { downloads, scoredInWords } from "./score.js";

const SHOWN = 100;

export function jobs(context) {
  const load = () => context.get("v1/jobs", { model: context.model.name, limit: SHOWN });
  return live(context, load, (page) => list(context, page), { seconds: 3 });
}

// The first update of a model trains it.
const kindOf = (job) => sentence(job.result?.kind === "train" ? "train" : job.kind);

function list({ href }, { items, next }) {
  if (!items.length) return empty("No jobs yet", "Training, updates, splits and merges will be listed here.");
  const row = (each) => [
    h("a", { href: href(`jobs/${each.id}`) }, kindOf(each), each.automatic && " (automatic)"),
    statusBadge(each.status),
    when(each.created_at),
    (each.error && inScreenWords(each.error)) ??
      (each.version && h("a", { href: href(`versions/${each.version}`) }, `Version ${each.version}`)),
  ];
  return [
    heading("Jobs", next ? `The newest ${SHOWN}` : count(items.length, "job")),
    panel(null, longTable(["Job", "Status", "Submitted", "Result"], items, row)),
  ];
}

export async function job(context) {
  const { get, href, id, refresh } = context;
  const first = await get(`v1/jobs/${id}`);
  const top = (...actions) => [
    h("a.back", { href: href("jobs") }, "All jobs"),
    heading(`${kindOf(first)} job`, ["Submitted ", when(first.created_at)], ...actions),
  ];
  if (!isOpen(first)) return [top(statusBadge(first.status)), await outcome(context, first)];

  const [progress, showProgress] = progressBar();
  const growth = h("div");
  let cyclesShown = 0;

  function report(now) {
    showProgress(now);
    if (now.cycles.length !== cyclesShown) fill(growth, cyclesPanel(now.cycles));
    cyclesShown = now.cycles.length;
  }

  follow(context, first, report).then(refresh, (error) => wasLeft(error) || fill(growth, failure(error)));
  const cancel = may("admin") && button("Cancel job", () => post(`v1/admin/jobs/${id}/cancel`));
  return [top(cancel), panel(null, progress), growth];
}

/** Shows in `place` the progress of the job that is being `submitted`, and gives its result. */
export async function runWithProgress(context, place, submitted) {
  const [bar, show] = progressBar();
  fill(place, bar);
  const ended = await submitted.then((queued) => follow(context, queued, show)).finally(() => fill(place));
  if (ended.status !== "succeeded") throw new Error(inScreenWords(ended.error ?? "The job was cancelled."));
  return ended.result;
}

/** An element, and the function that shows a job's state in it. */
function progressBar() {
  const [stage, share, bar] = [h("span"), h("span.muted"), h("progress", { "aria-label": "Progress" })];

  function show(now) {
    stage.textContent = sentence(
      now.stage ?? (now.status === "queued" ? "waiting for a worker" : now.status),
    );
    share.textContent = `${Math.floor(100 * now.progress)}%`;
    bar.value = now.progress;
  }

  return [h(".stack.tight", h(".row.apart", stage, share), bar), show];
}

function whyNoVersion(kind, { prototypes, warnings }) {
  if (kind !== "grow") return "There was nothing new to learn";
  if (!warnings.some((warning) => warning.includes("max_prototypes"))) return "No split was worth making";
  return `At ${count(prototypes, "prototype")}, the model had reached "Most prototypes" in its Settings`;
}

async function outcome(context, { id, kind, status, error, version: number, result, cycles }) {
  const link = (view, text) => h("a.button", { href: context.href(view) }, text);
  if (status === "failed") return [failure({ message: inScreenWords(error) }), cyclesPanel(cycles)];
  if (status === "cancelled")
    return [notice("info", "It was cancelled, and changed nothing."), cyclesPanel(cycles)];
  if (kind === "queries" || kind === "doubts") {
    const text = `It picked ${count(result[kind].length, "sample")} for a person to look at.`;
    return notice("good", text, may("write") && link(kind === "doubts" ? "doubts" : "label", "Look at them"));
  }
  if (kind === "scoring") {
    const notes = result.notes.map((note) => notice("info", inScreenWords(note)));
    return [notice("good", scoredInWords(result), may("write") && downloads(context, id)), notes];
  }
  if (!number) {
    const said = notice("info", `${whyNoVersion(kind, result)}, so no version was made.`);
    return [said, cyclesPanel(cycles)];
  }
  const version = await context.get(`${context.path}/versions/${number}`);
  const verdict = {
    held: notice(
      "warn",
      `Version ${number} is held. ${version.held_reason}`,
      link(`versions/${number}`, "Decide"),
    ),
    active: notice("good", `Version ${number} is active.`, link("prototypes", "See the prototypes")),
  }[version.status];
  return [
    verdict ?? notice("info", `It made version ${number}.`, link(`versions/${number}`, "Open it")),
    reportView(context, version, result),
  ];
}
