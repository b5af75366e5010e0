import { patch, remove } from "../api.js";
import { ask, button, form } from "../controls.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { live } from "../live.js";
import { askToReplace, unlearnedIn } from "../losses.js";
import { announce } from "../saving.js";
import { checkbox, field, heading, panel, select } from "../widgets.js";
import { NAMES } from "../wording.js";

const DAY = 86_400_000;
const NEVER_THINNED = 18; // the newest inactive versions
const share = { min: 0, max: 1, step: "any", required: true };
const NUMBERS = {
  granularity: ["Above 1 finds finer kinds, below 1 coarser ones.", { ...share, min: 0.1, max: 10 }],
  max_prototypes: ["Growth stops at this count.", { min: 1, required: true }],
  false_alarm_rate: ["The share of familiar samples flagged as novel.", share],
  min_retention: ["An update is held if an old prototype keeps less.", share],
  auto_update_rows: ["This many new samples. Empty means never.", { min: 1 }],
  auto_update_seconds: ["In seconds, for a quiet stream. Empty means no limit.", { min: 0, step: "any" }],
  memory_rows: ["They let updates find kinds that arrive bit by bit.", { min: 0, required: true }],
  capture_limit: ["Of the strangest, and as many of the rest.", { min: 1, required: true }],
  keep_versions: ["Those that served last stay. Empty sets no limit.", { min: 0 }],
};

export async function settings(context) {
  const load = async () => (await context.get(context.path)).settings;
  return [
    heading("Settings", "The defaults are meant to be left alone."),
    panel(null, await live(context, load, (now) => editor(context, now))),
    upkeep(context),
  ];
}

function editor(context, now) {
  const { path, refresh } = context;
  const numbers = Object.entries(NUMBERS).map(([name, [hint, limits]]) => {
    const input = h("input", { type: "number", value: now[name], ...limits });
    return { name, input, element: field(NAMES[name], input, hint) };
  });
  const capture = checkbox("Capture some of what is scored, for review and the next update", {
    checked: now.capture,
  });
  const thin = checkbox("Without a limit on versions, keep fewer routine updates the older they are", {
    checked: now.thin_versions,
  });
  const days = [...new Set([7, 30, 90, 365, now.retention])].filter((each) => typeof each === "number");
  const retention = select(
    [["keep", "Until erased"], ["until_learned", "Until learned"], ...days.map((n) => [n, `For ${n} days`])],
    { value: now.retention },
  );

  async function save() {
    const chosen = [
      ...numbers.map(({ name, input }) => [name, input.value === "" ? null : Number(input.value)]),
      ["capture", capture.control.checked],
      ["thin_versions", thin.control.checked],
      ["retention", Number(retention.value) || retention.value],
    ];
    const changes = Object.fromEntries(chosen.filter(([name, value]) => value !== now[name]));
    // On its own, a null would also turn the thinning off.
    if (changes.keep_versions === null) changes.thin_versions = thin.control.checked;
    const losses = await lossesBy(context, changes, { ...now, ...changes });

    async function submit() {
      await patch(path, { settings: changes });
      const before = Object.fromEntries(
        [...Object.keys(changes), "thin_versions"].map((name) => [name, now[name]]),
      );
      announce("Settings saved.", !losses.length && (() => patch(path, { settings: before }).then(refresh)));
      await refresh();
    }

    if (!losses.length) return submit();
    const text = `${losses.join(" ")} This can't be undone.`;
    ask({ name: "Save, and erase?", text, verb: "Save and erase", look: "danger", submit });
  }

  const kept = field("Keep samples", retention, "After that they are erased for good.");
  const fields = h(".inputs.broad", ...numbers.map(({ element }) => element), kept);
  const state = h("small");
  const element = form(save, fields, capture, thin, h(".row", h("button.primary", "Save"), state));
  element.addEventListener("input", () => {
    element.classList.add("unsaved");
    state.textContent = "Not saved yet.";
  });
  return element;
}

/** What the service would erase once these settings are saved, in sentences. */
async function lossesBy(
  context,
  changes,
  { retention, keep_versions: keep, thin_versions: thins, capture_limit: most },
) {
  const { all, get, path } = context;
  const losses = [];
  if ("retention" in changes && retention !== "keep") {
    const isOld = ({ created_at: time }) => Date.now() - new Date(time) > retention * DAY;
    const isDue = (batch) =>
      !batch.erased_at && (retention === "until_learned" ? batch.learned : isOld(batch));
    const due = (await all(`${path}/batches`)).filter(isDue);
    const rows = due.reduce((sum, batch) => sum + batch.rows, 0);
    // Under "until learned" a batch waits for its pending labels.
    const lost = retention !== "until_learned" && (await unlearnedIn(context, due));
    const captured = retention === "until_learned" ? [] : (await all(`${path}/captures`)).filter(isOld);
    if (rows) losses.push(`${count(rows, "stored sample")} will be erased.`);
    if (lost) losses.push(`Of that, the model has not learned ${lost} yet.`);
    if (captured.length) losses.push(`${count(captured.length, "captured sample")} will be erased.`);
  }
  if ("capture_limit" in changes) {
    const { captured_rows: rows } = await get(path);
    if (rows > most)
      losses.push(`Up to ${count(rows - most, "captured sample")} will be erased as others come.`);
  }
  if (("keep_versions" in changes || "thin_versions" in changes) && (keep != null || thins)) {
    const inactive = (await all(`${path}/versions`)).filter(({ status }) => status === "inactive").length;
    const surplus = inactive - (keep ?? NEVER_THINNED);
    const versions = count(surplus, "inactive version");
    if (surplus > 0)
      losses.push(
        keep == null ? `Up to ${versions} will be erased by the next update.` : `${versions} will be erased.`,
      );
  }
  return losses;
}

function upkeep(context) {
  const { model, path } = context;
  const line = (text, action) => h(".row.apart", h("p", text), action);

  const retrain = () =>
    askToReplace(context, {
      kind: "train",
      body: { replace: true },
      name: "Train from nothing?",
      text: "Every prototype gets a new id. Only the stored samples count, so erased batches are forgotten.",
      verb: "Train",
    });

  const grow = () =>
    askToReplace(context, {
      kind: "grow",
      name: "Grow the model?",
      text: "Each prototype that is split is retired, and its parts get new ids. The largest part takes its name.",
      verb: "Grow",
    });

  async function erase() {
    const { stored_rows: rows, prototypes } = await context.get(path);
    const typed = h("input", { autocomplete: "off" });
    ask({
      name: `Delete ${model.name}?`,
      text: `Its ${count(rows, "stored sample")} and ${count(prototypes, "prototype")} are erased for good, with their labels, names and versions.`,
      fields: field("Type its name to confirm", typed),
      verb: "Delete",
      look: "danger",
      async submit() {
        if (typed.value.trim() !== model.name) throw new Error("That is not this model's name.");
        await remove(path);
        location.assign("#/");
      },
    });
  }

  return panel(
    "The whole model",
    model.active_version && [
      line("Split every prototype that holds several kinds.", button("Grow", grow)),
      line("Start again from the stored samples.", button("Train from nothing", retrain)),
    ],
    line("Erase the model and everything in it.", button("Delete model", erase, "danger")),
  );
}
