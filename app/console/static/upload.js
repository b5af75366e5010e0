// From chosen files to a batch: shows how the service reads them, takes corrections, and stores them.

import { filesForm, isPassing, may, patch, post, send } from "./api.js";
import { columnsTable } from "./columns.js";
import { button, form } from "./controls.js";
import { fill, h } from "./dom.js";
import { count, describeInput, whole } from "./format.js";
import { learn } from "./learning.js";
import { redraw } from "./live.js";
import { keep, kept } from "./places.js";
import { gallery } from "./samples.js";
import { announce } from "./saving.js";
import { failure, field, figures, labelChip, loading, notice, panel, select } from "./widgets.js";

const FOLDERS = [
  ["", "Labels, if there are several"],
  ["folder", "Labels"],
  ["none", "Not labels"],
];
const HAS_COLUMNS = /\.(csv|tsv|tab|xls[xm]|parquet|jsonl?|ndjson)$/i;
const LABEL_NAMES = /^(label|class|target|category|intent)$/i;
const TEXT_NAMES = /^(text|message|sentence|body)$/i;

export function upload(context, files, cancel) {
  const { model, path } = context;
  const isBlank = !model.stored_rows && !model.active_version;
  const names = h("datalist", { id: "columns" });
  const seen = new Set();
  const changed = new Map(); // by name, the columns that are to be read otherwise than was inferred
  const found = h(".stack.preview", loading("Reading…"));
  const store = (look, value, text) => h(`button.${look}`, { value, disabled: true }, text);
  const stores = [
    may("admin") && store("primary", "learn", "Store and learn"),
    store(may("admin") ? "plain" : "primary", "store", may("admin") ? "Store only" : "Store"),
  ].filter(Boolean);
  let [asked, reading, previewed] = [null, new AbortController(), null];
  let [isStored, wasUnanswered] = [false, false];

  // These lie outside the form, so that Enter in one of them reads the file again and doesn't store it.
  const column = (placeholder) => h("input", { list: "columns", placeholder, autocomplete: "off" });
  const options = {
    label_column: column("None"),
    text_column: column(model.input?.text_column ?? "None"),
    id_column: column("None"),
    decimal: select(
      [
        ["", "Detect"],
        [".", "Point"],
        [",", "Comma"],
      ],
      {},
    ),
    encoding: h("input", { placeholder: "Detect" }),
    sheet: h("input", { placeholder: "The only one" }),
  };
  const query = () => Object.fromEntries(Object.entries(options).map(([name, { value }]) => [name, value]));

  function suggest(columns) {
    for (const name of columns) seen.add(name);
    fill(names, ...[...seen].map((value) => h("option", { value })));
  }

  /** The last preview and the buttons stay where they are meanwhile, so a click that ends the typing counts. */
  function read() {
    if (asked === JSON.stringify(query())) return;
    asked = JSON.stringify(query());
    reading.abort();
    reading = new AbortController();
    previewed = look(AbortSignal.any([reading.signal, context.signal]));
  }

  async function look(signal) {
    let preview = null;
    found.ariaBusy = "true";
    try {
      preview = await send("POST", `${path}/preview`, { body: filesForm(files), query: query(), signal });
      suggest(preview.input.columns?.map(({ name }) => name) ?? []);
      redraw(found, previewOf(preview, isBlank && may("admin") && changed));
    } catch (error) {
      if (signal.aborted) return null;
      asked = null;
      fill(found, failure(error), isPassing(error) && h(".row", button("Read it again", read)));
    }
    found.ariaBusy = null;
    for (const each of stores) each.disabled = !preview;
    return preview;
  }

  async function submit(choice) {
    const preview = await previewed;
    if (!preview) return;
    if (!isStored) await storeAs(preview);
    isStored = true; // if the job then fails to start, another try must not store them again
    await (choice === "learn" ? learn(context) : context.refresh());
  }

  async function storeAs({ input }) {
    const isRetyped = input.columns && changed.size > 0;
    if (isRetyped) {
      // The preview spells a declared column's name as it was declared.
      const declared = (model.input?.columns ?? []).filter(({ name }) => !changed.has(name));
      const edited = input.columns.flatMap(({ name }) => changed.get(name) ?? []);
      // Once a try that got no answer has stored the batch, the input is fixed as it should be.
      if (!wasUnanswered)
        await patch(path, { input: { ...model.input, kind: "table", columns: [...declared, ...edited] } });
    }
    try {
      const filename = files.length === 1 ? files[0].name : "";
      const batch = await post(`${path}/batches`, filesForm(files), { ...query(), filename });
      const again = batch.duplicate_of ? " The same ones were sent before." : "";
      announce(`Stored ${count(batch.rows, "sample")}.${again}`);
      if (HAS_COLUMNS.test(files[0].name)) keep(`columns.${model.name}`, query());
    } catch (error) {
      wasUnanswered = isPassing(error);
      if (isRetyped && !wasUnanswered) await patch(path, { input: model.input }).catch(() => {});
      throw error;
    }
  }

  firstLine(files[0]).then((header) => {
    const features = new Set(model.input?.columns?.map(({ name }) => name));
    const like = (pattern) => header.find((name) => pattern.test(name) && !features.has(name)) ?? "";
    options.label_column.value = like(LABEL_NAMES);
    if (!model.input && header.length <= 4) options.text_column.value = like(TEXT_NAMES);
    const last = HAS_COLUMNS.test(files[0].name) ? kept(`columns.${model.name}`, {}) : {};
    for (const name of ["label_column", "text_column", "id_column"]) {
      const fits = header.length ? last[name] === "" || header.includes(last[name]) : last[name];
      if (fits) options[name].value = last[name];
    }
    suggest(header);
    read();
  });
  return panel(
    h("bdi", files.length > 1 ? count(files.length, "file") : files[0].name),
    h(
      ".stack",
      { onchange: read, oninput: ({ target }) => seen.has(target.value) && read() },
      optionFields(files[0].name, options, model.input?.kind),
      names,
    ),
    found,
    form(submit, h(".row", stores, button("Choose another file", cancel, "quiet"))),
  );
}

/** A guess at a CSV file's column names, for suggestions only: the service does the reading. */
async function firstLine(file) {
  if (!/\.(csv|tsv|tab)$/i.test(file.name)) return [];
  const [line] = (
    await file
      .slice(0, 65_536)
      .text()
      .catch(() => "")
  ).split(/[\r\n]/);
  return line.split(/[,;\t]/).map((name) => name.trim().replace(/^"|"$/g, ""));
}

function optionFields(fileName, options, kind) {
  if (/\.zip$/i.test(fileName)) {
    const onchange = ({ target }) => (options.label_column.value = target.value);
    return h(".inputs.broad", field("Folders' names", select(FOLDERS, { onchange })));
  }
  if (!HAS_COLUMNS.test(fileName)) return null;
  const rarer = [
    field("Decimal mark", options.decimal),
    field("Encoding", options.encoding),
    field("Sheet", options.sheet),
  ];
  return [
    h(
      ".inputs.broad",
      field("Label column", options.label_column, "The known answers, if there are any."),
      (kind ?? "text") === "text" && field("Text column", options.text_column, "Learns from its text alone."),
      field("Id column", options.id_column, "Your own name for each sample."),
    ),
    h("details", h("summary", "More options"), h(".inputs.broad", rarer)),
  ];
}

/** `changed` takes the columns' changes, if they may still be changed. */
function previewOf({ input, rows, labelled, notes, samples, labels }, changed) {
  const known = [...new Set(labels.filter((label) => label != null))];
  return [
    figures([
      ["Read as", describeInput(input)],
      ["Samples", whole(rows)],
      ["Labelled", whole(labelled)],
      known.length > 0 && ["First labels", h("span.labels", known.map(labelChip))],
    ]),
    notes.map((note) => notice("info", note)),
    input.columns ? columnsTable(input.columns, samples, changed) : gallery(input, samples),
  ];
}
