// From chosen files to a batch: shows how the service reads them, takes corrections, and stores them.

import { filesForm, isPassing, may, post, send } from "./api.js";
import { columnsTable, typeMenus } from "./columns.js";
import { button, form } from "./controls.js";
import { h } from "./dom.js";
import { count, describeInput, whole } from "./format.js";
import { learn } from "./learning.js";
import { redraw } from "./live.js";
import { nameOfFiles, readingOptions } from "./reading.js";
import { gallery } from "./samples.js";
import { announce } from "./saving.js";
import { checkbox, failure, figures, labelChip, loading, moment, notice, panel } from "./widgets.js";
import { inScreenWords, NAMES } from "./wording.js";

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
  let isStored = false;

  // These lie outside the form, so that Enter in one of them reads the file again and doesn't store it.
  const {
    element: options,
    suggest,
    unfold,
    keepChoices,
    ...chosen
  } = readingOptions(model, files[0], read, isBlank);

  function query() {
    const said = chosen.query();
    const isTable = !said.text_column.length;
    return { ...said, columns: isTable && changed.size ? JSON.stringify([...changed.values()]) : null };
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
      redraw(found, previewOf(preview, isBlank && changed));
    } catch (error) {
      if (signal.aborted) return null;
      asked = null;
      if (error.code === "ambiguous") unfold();
      if (error.columns) suggest(error.columns);
      redraw(found, [
        failure(error),
        isPassing(error) && h(".row", button("Read it again", read)),
        error.columns && typeMenus(error.columns, changed, read),
      ]);
    }
    found.ariaBusy = null;
    for (const each of stores) each.disabled = !preview;
    return preview;
  }

  async function submit(choice) {
    if (!(await previewed)) return;
    if (!isStored) await storeThem();
    isStored = true; // if the job then fails to start, another try must not store them again
    await (choice === "learn" ? learn(context) : context.refresh());
  }

  async function storeThem() {
    const filename = nameOfFiles(files);
    const skip = skipping.control.checked || null;
    const batch = await post(`${path}/batches`, filesForm(files), {
      ...query(),
      filename,
      skip_stored_ids: skip,
    }).catch((error) => {
      if (error.code === "duplicate_id") skipping.hidden = false;
      throw error;
    });
    keepChoices();
    if (!batch) return announce("Nothing was stored: every id already is.");
    const skipped = batch.skipped ? `, and left out ${whole(batch.skipped)}` : "";
    const warnings = batch.duplicate_of ? ["The same ones were sent before."] : [];
    announce(`Stored ${count(batch.rows, "sample")}${skipped}.`, null, warnings);
  }

  const skipping = Object.assign(checkbox(NAMES.skip_stored_ids, {}), { hidden: true });
  return panel(
    h("bdi", nameOfFiles(files)),
    options,
    found,
    form(submit, skipping, h(".row", stores, button("Choose another file", cancel, "quiet"))),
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
    notes.map((note) => notice("info", inScreenWords(note))),
    input.columns ? columnsTable(input.columns, samples, changed) : gallery(input, samples),
  ];
}
