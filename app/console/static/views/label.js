import { post, remove } from "../api.js";
import { button, form } from "../controls.js";
import { fill, h } from "../dom.js";
import { count, whole } from "../format.js";
import { labeller } from "../labeller.js";
import { knownLabels, labellerName } from "../labelling.js";
import { learnButton } from "../learning.js";
import { live } from "../live.js";
import { keep } from "../places.js";
import { empty, field, heading, later, notice, panel, select } from "../widgets.js";
import { runWithProgress } from "./jobs.js";

const STRATEGIES = [
  ["auto", "Automatic (recommended)"],
  ["typical", "Typical of each kind"],
  ["margin", "Near a border between labels"],
  ["core_set", "Far from what is labelled"],
  ["novelty", "The strangest"],
  ["random", "At random"],
];

export async function label(context) {
  const { all, get, href, model, path } = context;
  const top = heading("Label", "The model asks about the samples that would teach it most.");
  if (!model.stored_rows) {
    const add = h("a.button.primary", { href: href("data") }, "Add data");
    return [top, empty("No samples to ask about", "It picks among stored samples that have no label.", add)];
  }
  const [asking, offers] = [h(".stack"), h(".stack", { tabindex: -1 })];
  let offering = new AbortController();

  function withdrawOffers() {
    offering.abort();
    fill(offers);
  }

  async function begin(picks) {
    const labels = new Set(await knownLabels(context));
    const round = labeller(context, picks, labels, { finish, reopen: withdrawOffers });

    async function finish(left) {
      if (left) await remove(`${path}/queries`, { labeller: labellerName() }); // for others to be asked
      offer(button(left ? `Go on with the ${whole(left)} left` : "Back to the last question", round.resume));
      offers.focus(); // on no control, where one Enter too many would start something
    }

    withdrawOffers();
    fill(asking, round.element);
    round.resume();
  }

  function offer(back) {
    offering = new AbortController();
    const signal = AbortSignal.any([offering.signal, context.signal]);

    async function load() {
      const [now, open] = await Promise.all([get(path), get(`${path}/queries`, { limit: 1 })]);
      return { pending: now.pending_labels, isAsking: open.items.length > 0 };
    }

    async function takeOver() {
      const open = await all(`${path}/queries`);
      await (open.length ? begin(open) : context.refresh());
    }

    const draw = ({ pending, isAsking }) => [
      pending > 0 &&
        notice(
          "good",
          `${count(pending, "answer is", "answers are")} saved, for the next update to learn.`,
          learnButton(context),
        ),
      isAsking &&
        notice(
          "info",
          "Some questions are open, and aren't picked again. Someone else may be answering them.",
          button("Answer those", takeOver),
        ),
    ];
    fill(
      offers,
      later(() => live({ ...context, signal }, load, draw)),
      back && h(".row", back),
      picker(context, begin),
    );
  }

  const mine = await all(`${path}/queries`, { labeller: labellerName() });
  await (mine.length ? begin(mine) : offer());
  return [top, asking, offers];
}

function picker(context, begin) {
  const budget = h("input", { type: "number", min: 1, max: 1000, value: 20, required: true });
  const strategy = select(STRATEGIES, {});
  const onchange = () => keep("labeller", name.value.trim() || null);
  const name = h("input", { value: labellerName(), maxlength: 64, autocomplete: "off", onchange });
  const working = h("div");

  async function pick() {
    const body = { budget: Number(budget.value), strategy: strategy.value, labeller: labellerName() };
    const { queries } = await runWithProgress(context, working, post(`${context.path}/queries`, body));
    const picks = queries.filter((each) => each.sample_id != null);
    if (picks.length) return begin(picks);
    fill(working, notice("info", "Every stored sample is labelled, skipped or being asked about."));
  }

  const fields = h(
    ".inputs.broad",
    field("How many", budget),
    field("Which ones", strategy),
    field("Your name", name, "Others get other questions, and see who gave a label."),
  );
  return panel(
    "Ask for samples",
    form(pick, fields, h(".row", h("button.primary", "Pick samples")), working),
  );
}
