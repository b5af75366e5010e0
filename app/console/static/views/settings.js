import { patch, remove } from "../api.js";
import { ask, button, form } from "../controls.js";
import { h } from "../dom.js";
import { count, whole } from "../format.js";
import { startJob } from "../learning.js";
import { announce } from "../saving.js";
import { checkbox, field, heading, panel, select } from "../widgets.js";

const DAY = 86_400_000;
const share = { min: 0, max: 1, step: "any", required: true };
const NUMBERS = {
  granularity: [
    "Granularity",
    "Above 1 finds finer kinds, below 1 coarser ones.",
    { ...share, min: 0.1, max: 10 },
  ],
  max_prototypes: ["Most prototypes", "Growth stops at this count.", { min: 1, required: true }],
  false_alarm_rate: ["False-alarm rate", "The share of familiar samples flagged as novel.", share],
  min_retention: ["Least retention", "An update is held if an old prototype keeps less.", share],
  auto_update_rows: ["Update by itself after", "This many new samples. Empty means never.", { min: 1 }],
  auto_update_seconds: [
    "Longest wait for an update",
    "In seconds, for a quiet stream. Empty means no limit.",
    { min: 0, step: "any" },
  ],
  memory_rows: [
    "Samples to remember",
    "They let updates find kinds that arrive bit by bit.",
    { min: 0, required: true },
  ],
  keep_versions: ["Inactive versions to keep", "Older ones are pruned. Empty sets no limit.", { min: 0 }],
};

export async function settings(context) {
  return [
    heading("Settings", "The defaults are meant to be left alone."),
    panel(null, editor(context)),
    upkeep(context),
  ];
}

function editor(context) {
  const { model, path, refresh } = context;
  const now = model.settings;
  const numbers = Object.entries(NUMBERS).map(([name, [label, hint, limits]]) => {
    const input = h("input", { type: "number", value: now[name], ...limits });
    return { name, input, element: field(label, input, hint) };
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
    const losses = await lossesBy(context, changes);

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
async function lossesBy({ all, path }, { retention, keep_versions: keep }) {
  const losses = [];
  if (retention != null && retention !== "keep") {
    const isDue = (batch) =>
      retention === "until_learned"
        ? batch.learned
        : Date.now() - new Date(batch.created_at) > retention * DAY;
    const due = (await all(`${path}/batches`)).filter((batch) => !batch.erased_at && isDue(batch));
    const rows = (batches) => batches.reduce((sum, batch) => sum + batch.rows, 0);
    const unlearned = rows(due.filter((batch) => !batch.learned));
    const lost = unlearned ? `, ${whole(unlearned)} of them never learned` : "";
    if (due.length) losses.push(`${count(rows(due), "stored sample")} will be erased${lost}.`);
  }
  if (keep != null) {
    const surplus =
      (await all(`${path}/versions`)).filter(({ status }) => status === "inactive").length - keep;
    if (surplus > 0) losses.push(`${count(surplus, "inactive version")} will be erased.`);
  }
  return losses;
}

function upkeep(context) {
  const { model, path } = context;
  const line = (text, action) => h(".row.apart", h("p", text), action);

  function retrain() {
    ask({
      name: "Train from nothing?",
      text: "Every prototype gets a new id and loses its name, and erased batches are forgotten. You can roll back.",
      verb: "Train",
      submit: () => startJob(context, "train", { replace: true }),
    });
  }

  function grow() {
    ask({
      name: "Grow the model?",
      text: "Each prototype that is split is retired, even a named one, and its parts get new ids. You can roll back.",
      verb: "Grow",
      submit: () => startJob(context, "grow"),
    });
  }

  function erase() {
    const typed = h("input", { autocomplete: "off" });
    ask({
      name: `Delete ${model.name}?`,
      text: "Its samples, labels, names and versions are erased for good.",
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
