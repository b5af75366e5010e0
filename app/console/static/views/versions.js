import { may, post, remove, respond } from "../api.js";
import { ask, button } from "../controls.js";
import { h } from "../dom.js";
import { count, sentence, whole } from "../format.js";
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
      canCompare && h("a.button", { href: href("compare") }, "Compare"),
    ),
    panel(null, longTable(["Version", "Status", "Made by", "Prototypes", "Created", ""], items, row, 25)),
    history.items.length > 0 &&
      panel("Activations", longTable(["When", "Change", "By"], history.items, change, 10)),
  ];
}

export async function version(context) {
  const { get, href, id, model, path } = context;
  const found = await get(`${path}/versions/${id}`);
  const { number, status, parent } = found;
  const against = status === "active" ? parent : model.active_version;
  const actions = status !== "pruned" && [
    h("a.button", { href: href("prototypes", { version: number }) }, "Browse"),
    against &&
      h("a.button", { href: href("compare", { from: against, to: number }) }, `Compare with ${against}`),
    may("admin") && button("Export", () => download(context, number)),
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

export function activateButton({ adminPath, model, refresh }, { number, status, held_reason: reason }, look) {
  if (!may("admin") || !["held", "inactive"].includes(status)) return null;
  const isBack = status === "inactive" && number < model.active_version;
  const name = `${isBack ? "Roll back to" : "Activate"} version ${number}`;
  const verb = isBack ? "Roll back" : "Activate";
  const activate = (version) => post(`${adminPath}/versions/${version}/activate`);

  async function submit() {
    const reply = await activate(number);
    const [pending, erased] = [reply.pending_batches.length, reply.erased_batches.length];
    const said = [
      `Version ${number} is active.`,
      pending > 0 &&
        `${count(pending, "batch is", "batches are")} pending again: exclude any corrupt one under Data.`,
      erased > 0 && `${count(erased, "erased batch", "erased batches")} can't be learned again.`,
    ];
    const undo = () => activate(model.active_version).then(refresh);
    announce(said.filter(Boolean).join(" "), model.active_version && undo);
    await refresh();
  }

  const text = "It answers every request from now on. Stored batches that it hasn't learned become pending.";
  const confirm = () =>
    ask({ name: `${name}?`, text, fields: reason && notice("warn", reason), verb, submit });
  return button(look === "quiet" ? verb : name, confirm, look, { "aria-label": name });
}

function prune({ adminPath, refresh }, { number, status }) {
  const next = " The next update learns its batches again, unless you exclude them under Data.";
  ask({
    name: `Erase the weights of version ${number}?`,
    text: `Its record stays, but it can never be activated again.${status === "held" ? next : ""}`,
    verb: "Erase",
    look: "danger",
    submit: () => remove(`${adminPath}/versions/${number}`).then(refresh),
  });
}

async function download({ adminPath, model }, number) {
  const response = await respond("GET", `${adminPath}/versions/${number}/export`);
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: `${model.name}-${number}.gmat` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
