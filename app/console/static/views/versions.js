import { activateButton } from "../activating.js";
import { may, remove } from "../api.js";
import { ask, button, download } from "../controls.js";
import { h } from "../dom.js";
import { sentence, whole } from "../format.js";
import { importButton } from "../importing.js";
import { live } from "../live.js";
import { reportView } from "../report.js";
import { announce } from "../saving.js";
import { empty, heading, longTable, notice, panel, statusBadge, when } from "../widgets.js";

export function versions(context) {
  const { all, get, path } = context;
  const load = () =>
    Promise.all([
      get(path),
      all(`${path}/versions`, { order: "desc" }),
      get(`${path}/activations`, { limit: 100 }),
    ]);
  return live(context, load, ([model, ...lists]) => list({ ...context, model }, ...lists));
}

function list(context, items, history) {
  const { href, model } = context;
  if (!items.length)
    return empty(
      "No versions yet",
      "Every job that learns something adds one, which you can compare or roll back to.",
      importButton(context),
    );
  const row = (each) => [
    h("a.whole", { href: href(`versions/${each.number}`) }, `Version ${each.number}`),
    [statusBadge(each.status), each.status === "held" && h("small.block", each.held_reason)],
    origin(each),
    whole(each.prototypes),
    when(each.created_at),
    h(".row.end.tight", activateButton(context, each, "quiet")),
  ];
  const change = ({ version, previous, actor, created_at: time }) => [
    when(time),
    previous ? `From version ${previous} to ${version}` : `Version ${version}`,
    h("bdi", actor),
  ];
  const canCompare = items.filter(({ status }) => status !== "pruned").length > 1;
  return [
    heading(
      "Versions",
      model.active_version && `Version ${model.active_version} answers requests.`,
      importButton(context),
      canCompare && h("a.button", { href: href("compare") }, "Compare"),
    ),
    panel(null, longTable(["Version", "Status", "Made by", "Prototypes", "Created", ""], items, row, 25)),
    history.items.length > 0 &&
      panel("Activations", longTable(["When", "Change", "By"], history.items, change, 10)),
  ];
}

export function version(context) {
  const { get, id, path } = context;
  const load = async () => [(await get(path)).active_version, await get(`${path}/versions/${id}`)];
  return live(context, load, ([active, found]) => page(withActive(context, active), found));
}

/** For a part that has read which version is active since its page was opened. */
export const withActive = (context, number) => ({
  ...context,
  model: { ...context.model, active_version: number },
});

function page(context, found) {
  const { adminPath, href, model } = context;
  const { number, status, parent } = found;
  const exported = `${adminPath}/versions/${number}/export`;
  const against = status === "active" ? parent : model.active_version;
  const actions = status !== "pruned" && [
    h("a.button", { href: href("prototypes", { version: number }) }, "Browse"),
    against &&
      h("a.button", { href: href("compare", { from: against, to: number }) }, `Compare with ${against}`),
    may("admin") && button("Export", () => download(`${model.name}-${number}.gmat`, exported)),
    may("admin") &&
      status !== "active" &&
      button(status === "held" ? "Turn down" : "Prune", () => prune(context, found)),
    activateButton(context, found, "primary"),
  ];
  return [
    h("a.back", { href: href("versions") }, "All versions"),
    heading(
      [`Version ${number} `, statusBadge(status)],
      [origin(found), ", ", when(found.created_at)],
      actions,
    ),
    heldNotice(found),
    found.report ? reportView(context, found, found.report) : panel(null, h("p.muted", "It has no report.")),
  ];
}

const origin = ({ kind, parent }) => sentence(kind) + (parent ? ` from version ${parent}` : "");

export function heldNotice({ number, status, held_reason: reason }) {
  const lead = `Why version ${number} ${status === "held" ? "is" : "was"} held: `;
  return reason && notice("warn", [h("strong", lead), reason]);
}

function prune({ adminPath, refresh }, { number, status }) {
  const next = " The next update learns its batches again, unless you exclude them under Data.";

  async function submit() {
    await remove(`${adminPath}/versions/${number}`);
    announce(`Version ${number} is pruned.`);
    await refresh();
  }

  ask({
    name: `Erase the weights of version ${number}?`,
    text: `Its record stays, but it can never be activated again.${status === "held" ? next : ""}`,
    verb: "Erase",
    look: "danger",
    submit,
  });
}
