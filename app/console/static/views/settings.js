import { patch, remove } from "../api.js";
import { h } from "../dom.js";
import { startJob } from "../learning.js";
import { ask, button, checkbox, field, form, heading, panel, select, toast } from "../widgets.js";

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

function editor({ model, path, refresh }) {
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
    await patch(path, { settings: changes });
    toast("Settings saved.");
    await refresh();
  }

  const kept = field("Keep samples", retention, "After that they are erased for good.");
  const fields = h(".inputs.broad", ...numbers.map(({ element }) => element), kept);
  return form(save, fields, capture, thin, h(".row", h("button.primary", "Save")));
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
      line(
        "Split every prototype that holds several kinds.",
        button("Grow", () => startJob(context, "grow")),
      ),
      line("Start again from the stored samples.", button("Train from nothing", retrain)),
    ],
    line("Erase the model and everything in it.", button("Delete model", erase, "danger")),
  );
}
