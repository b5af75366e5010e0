import { filesForm, may, post, send } from "../api.js";
import { button, form } from "../controls.js";
import { fill, h } from "../dom.js";
import { editorFor } from "../editors.js";
import { apart, cell, colour, hasPixels, number, percent, sentence } from "../format.js";
import { heatMap } from "../heat.js";
import { neighbours } from "../members.js";
import { scoreInWords } from "../novelty.js";
import { Portraits } from "../portraits.js";
import { deviationPicture, picture, pictureOfFile, sampleView } from "../samples.js";
import { announce } from "../saving.js";
import { bars, empty, figures, heading, labelChip, later, longTable, notice, panel } from "../widgets.js";

const WEIGHTS = 5;
const SIMILAR = 6;
const FINDINGS = 4;

const anyOf = (items) => items[Math.floor(Math.random() * items.length)];

export async function trySample(context) {
  const { get, all, model, path, query, version } = context;
  const prototypes = await all(`${path}/prototypes`, { version });
  const editor = editorFor(model.input, () => entry.requestSubmit());
  const result = h(
    ".result",
    { "aria-live": "polite" },
    empty(
      "Nothing scored yet",
      "Give it a sample to see which prototypes it attends to, and whether it is novel.",
    ),
  );

  function use(sample) {
    editor.write(sample);
    score();
  }

  function score() {
    fill(result); // an old verdict must not stand beside a new error
    const sample = editor.read();
    fill(
      result,
      later(() => answer(context, prototypes, sample), "Scoring…"),
    );
  }

  async function stored() {
    const batch = anyOf((await all(`${path}/batches`)).filter((each) => !each.erased_at));
    if (!batch) throw new Error("No samples are stored any more.");
    const { items } = await get(`${path}/batches/${batch.id}/samples`, {
      limit: model.input.backbone ? 30 : 100,
    });
    use(anyOf(items).sample);
  }

  async function generated() {
    const { id } = anyOf(prototypes);
    const seed = Math.floor(Math.random() * 2 ** 32);
    const [sample] = (await get(`${path}/prototypes/${id}/samples`, { version, seed, n: 1 })).samples;
    use(model.input.kind === "table" ? rounded(sample) : sample);
  }

  const entry = form(
    score,
    editor.element,
    h(
      ".row",
      model.input.kind !== "image" && h("button.primary", "Score"),
      may("write") && model.stored_rows > 0 && button("Use a stored one", stored),
      !model.input.backbone && button("Generate one", generated),
    ),
  );
  if (query.sample) use((await get(`${path}/samples/${encodeURIComponent(query.sample)}`)).sample);
  if (query.capture) {
    const capture = (await all(`${path}/captures`)).find(({ id }) => id === query.capture);
    if (capture) use(capture.sample);
    else fill(result, empty("This sample is no longer captured", "An update may have taken it."));
  }
  return [
    heading("Try a sample", "See how the model answers, and why. The sample isn't stored."),
    h(".bench", panel(null, entry), result),
  ];
}

function rounded(row) {
  const round = (value) =>
    typeof value === "number" ? Number(value.toPrecision(value > 1e4 ? 10 : 4)) : value;
  return Object.fromEntries(Object.entries(row).map(([name, value]) => [name, round(value)]));
}

async function answer(context, prototypes, sample) {
  const { model, path, signal, version } = context;
  const body = sample instanceof File ? filesForm([sample]) : { samples: [sample] };
  const call = async (route, query) => {
    const reply = await send("POST", `${path}/${route}`, { body, signal, query: { version, ...query } });
    return { ...reply, ...reply.results[0] };
  };
  const assigned = await call("assign", { capture: false }); // alone first, so that a bad sample is refused once
  const [{ weights, features, novelty_threshold: threshold }, rebuilt] = await Promise.all([
    call("explain", { top: WEIGHTS }),
    call("reconstruct"),
  ]);

  const portraits = new Portraits(context);
  const byId = new Map(prototypes.map((each) => [each.id, each]));
  const named = ({ prototype: id, name }) => portraits.link({ ...byId.get(id), id, name });
  const rate = percent(1 - model.settings.false_alarm_rate);
  const verdict = assigned.is_novel
    ? notice("warn", [
        h("strong", "Novel. "),
        `It is stranger than ${rate} of the samples that the model knows.`,
      ])
    : notice("good", [h("strong", "Familiar. "), `It lies within the range of ${rate} of known samples.`]);
  const { marks = [] } = assigned;
  const amiss = marks.map(({ type, text }) =>
    notice("warn", [h("strong", `${sentence(type)}: `), h("bdi", `${text}.`)]),
  );
  const summary = figures([
    [assigned.is_novel ? "Nearest prototype" : "Prototype", named(assigned)],
    assigned.label != null && [
      "Label",
      h("span.labels", labelChip(assigned.label), h("small", percent(assigned.confidence))),
    ],
    ["Novelty score", scoreInWords(assigned.novelty_score, threshold)],
  ]);
  const labels = new Map(prototypes.map(({ id, label }) => [id, label]));
  const shares = weights.map((each) => ({
    name: h(
      "span.labels",
      named(each),
      labels.get(each.prototype) != null && labelChip(labels.get(each.prototype)),
    ),
    share: each.weight,
    tint: colour(each.prototype),
  }));
  return h(
    ".stack",
    !marks.some(({ type }) => type === "blank") && verdict,
    ...amiss,
    panel(null, summary, may("write") && context.isActive && h(".row", recorder(path, body))),
    features.heat_map && (await whereOnPhoto(model.input, sample, features)),
    model.input.kind !== "image" && // single pixels, or a backbone's features, say little in words
      h(
        ".columns",
        findings(assigned.is_novel ? "What makes it novel" : "What deviates", features.deviating),
        findings("What decided its prototype", features.deciding),
      ),
    panel("Weights", bars(shares)),
    may("write") &&
      model.stored_rows > 0 &&
      panel(
        "Similar stored samples",
        later(() => neighbours(context, { body }, SIMILAR)),
      ),
    panel("Reconstruction", await sideBySide(model.input, sample, rebuilt, features)),
  );
}

function recorder(path, body) {
  async function record() {
    await post(`${path}/assign`, body, { record: true, capture: false });
    control.replaceWith(h("small", "Counted in the volumes."));
    announce("Counted. The sample itself isn't stored.");
  }

  const control = button("Count it in the volumes", record, "quiet");
  return control;
}

function findings(name, found) {
  const list = found.slice(0, FINDINGS).map(({ text }) => h("li", { dir: "auto" }, text));
  return panel(name, list.length ? h("ul.findings", list) : h("p.muted", "No one part stands out."));
}

/** Null for a file that the browser can't draw. */
const drawn = (input, sample) =>
  sample instanceof File ? pictureOfFile(sample, sample.name).catch(() => null) : sampleView(input, sample);

async function whereOnPhoto(input, sample, { heat_map: heat, deviating: [finding] }) {
  const text = finding ? `${sentence(finding.text).replace(/\.$/, "")}.` : "No region stands out.";
  return panel("Where", h("p", text), heatMap(await drawn(input, sample), heat));
}

async function sideBySide(input, sample, { reconstruction, error }, features) {
  const footnote = h("small", `Mean squared error in feature space: ${number(error)}`);
  const figure = (content, caption) => h("figure", content, h("figcaption", caption));
  if (input.kind === "table") {
    const odd = new Set(features.deviating.map(({ name }) => name));
    const row = ([name, value]) => [
      h("bdi", name),
      odd.has(name) ? h("mark", cell(sample[name])) : cell(sample[name]),
      typeof value === "number" ? apart(value, [sample[name]]) : cell(value),
    ];
    return [longTable(["Field", "Given", "Rebuilt"], Object.entries(reconstruction), row, 15), footnote];
  }
  const given = (await drawn(input, sample)) ?? h("p.muted", "This browser can't draw it.");
  if (!hasPixels(input)) {
    const rebuilt = figure(
      sampleView(input, reconstruction),
      input.backbone ? "Rebuilt, as features" : "Rebuilt",
    );
    return [h(".pictures.broad", figure(given, "Given"), rebuilt), footnote];
  }
  const pictures = h(
    ".pictures",
    figure(given, "Given"),
    figure(picture(input, reconstruction), "Rebuilt"),
    figure(deviationPicture(features.deviation_map), "What is unexpected"),
  );
  return [
    pictures,
    h("small", "Orange is brighter than its prototype expects, and blue is darker. ", footnote),
  ];
}
