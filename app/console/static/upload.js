// From chosen files to a batch: shows how the service reads them, takes corrections, and stores them.

import { filesForm, isPassing, may, patch, post, send } from "./api.js";
import { columnsTable } from "./columns.js";
import { button, form } from "./controls.js";
import { fill, h } from "./dom.js";
import { count, describeInput, whole } from "./format.js";
import { learn } from "./learning.js";
import { redraw } from "./live.js";
import { readingOptions } from "./reading.js";
import { gallery } from "./samples.js";
import { announce } from "./saving.js";
import { failure, figures, labelChip, loading, moment, notice, panel } from "./widgets.js";

export function upload(context, files, cancel) {
  const { model, path } = context;
  const isBlank = !model.stored_rows && !model.active_version;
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
  const { element: options, query, suggest, unfold, keepChoices } = readingOptions(model, files[0], read);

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
      if (error.code === "ambiguous") unfold();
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
      keepChoices();
    } catch (error) {
      wasUnanswered = isPassing(error);
      if (isRetyped && !wasUnanswered) await patch(path, { input: model.input }).catch(() => {});
      throw error;
    }
  }

  return panel(
    h("bdi", files.length > 1 ? count(files.length, "file") : files[0].name),
    options,
    found,
    form(submit, h(".row", stores, button("Choose another file", cancel, "quiet"))),
  );
}

/** `changed` takes the columns' changes, if they may still be changed. */
function previewOf({ input, rows, labelled, notes, samples, labels, times, meta }, changed) {
  const kept = Object.keys(meta[0] ?? {});
  const known = [...new Set(labels.filter((label) => label != null))];
  return [
    figures([
      ["Read as", describeInput(input)],
      ["Samples", whole(rows)],
      ["Labelled", whole(labelled)],
      known.length > 0 && ["First labels", h("span.labels", known.map(labelChip))],
      ["First time", times[0] ? moment(times[0]) : "Its arrival"],
      kept.length > 0 && ["Kept as meta", h("span.labels", kept.map(labelChip))],
    ]),
    notes.map((note) => notice("info", note)),
    input.columns ? columnsTable(input.columns, samples, changed) : gallery(input, samples),
  ];
}
