import { post } from "../api.js";
import { button, form } from "../controls.js";
import { fill, h } from "../dom.js";
import { knownLabels } from "../editing.js";
import { count, percent, whole } from "../format.js";
import { labeller } from "../labeller.js";
import { follow, learnButton } from "../learning.js";
import { empty, field, heading, notice, panel, select } from "../widgets.js";
import { progressBar } from "./jobs.js";

const STRATEGIES = [
  ["auto", "Automatic (recommended)"],
  ["typical", "Typical of each kind"],
  ["margin", "Near a border between labels"],
  ["core_set", "Far from what is labelled"],
  ["novelty", "The strangest"],
  ["random", "At random"],
];

export async function label(context) {
  const { all, href, model, path } = context;
  const top = heading("Label", "The model asks about the samples that would teach it most.");
  if (!model.stored_rows) {
    const add = h("a.button.primary", { href: href("data") }, "Add data");
    return [top, empty("No samples to ask about", "It picks among stored samples that have no label.", add)];
  }
  const [open, prototypes] = await Promise.all([
    all(`${path}/queries`),
    model.active_version ? all(`${path}/prototypes`) : [],
  ]);
  const labels = new Set(knownLabels(prototypes));
  const place = h(".stack", { tabindex: -1 });

  function begin(picks) {
    const round = labeller(context, picks, labels, finish);

    function resume() {
      fill(place, round.element);
      round.resume();
    }

    async function finish(left) {
      const back = button(left ? `Go on with the ${whole(left)} left` : "Back to the last question", resume);
      offer((await context.get(path)).pending_labels, back);
      place.focus(); // on no control, where one Enter too many would start something
    }

    resume();
  }

  function offer(pending, back) {
    const budget = h("input", { type: "number", min: 1, max: 1000, value: 20, required: true });
    const strategy = select(STRATEGIES, {});
    const working = h("div");

    async function pick(kind, body) {
      const [bar, show] = progressBar();
      fill(working, bar);
      const submitted = post(`${path}/${kind}`, body);
      const job = await submitted
        .then((queued) => follow(context, queued, show))
        .finally(() => fill(working));
      if (job.status !== "succeeded") throw new Error(job.error ?? "The job was cancelled.");
      const picks = job.result[kind].filter((each) => each.sample_id != null);
      if (picks.length) return begin(kind === "doubts" ? picks.map(asQuestion) : picks);
      const none =
        kind === "doubts" ? "No label looks doubtful." : "Every stored sample is labelled or skipped.";
      fill(working, notice("info", none));
    }

    const choose = form(
      () => pick("queries", { budget: Number(budget.value), strategy: strategy.value }),
      h(".inputs.broad", field("How many", budget), field("Which ones", strategy)),
      h(
        ".row",
        h("button.primary", "Pick samples"),
        model.active_version && button("Check doubtful labels", () => pick("doubts")),
      ),
      working,
    );
    const waiting = `${count(pending, "answer is", "answers are")} saved, for the next update to learn.`;
    fill(
      place,
      pending > 0 ? notice("good", waiting, back, learnButton(context)) : back && h(".row", back),
      panel("Ask for samples", choose),
    );
  }

  open.length ? begin(open) : offer(model.pending_labels);
  return [top, place];
}

function asQuestion(doubt) {
  const reason = `Labelled "${doubt.label}", but similar samples say "${doubt.suggested}"`;
  return { ...doubt, reason: `${reason} (${percent(doubt.confidence)}).` };
}
