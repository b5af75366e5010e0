import { may, patch, remove } from "../api.js";
import { ask, button, dropZone } from "../controls.js";
import { fill, h } from "../dom.js";
import { count, whole } from "../format.js";
import { live } from "../live.js";
import { announce } from "../saving.js";
import { upload } from "../upload.js";
import { empty, heading, longTable, panel, statusBadge, when } from "../widgets.js";

const SOURCES = {
  upload: "Upload",
  captured_fair: "Captured at random",
  captured_novel: "Captured as strange",
};

export async function data(context) {
  const { all, get, path } = context;
  const place = h("div");
  const summary = h("span");

  function offer() {
    const take = (files) => fill(place, upload(context, files, offer));
    const hint = "CSV, Excel, Parquet, JSON, NumPy, lines of text, images, or a zip of images";
    fill(place, dropZone({ text: "Drop a file here, or choose one", hint, multiple: true, take }));
  }

  if (may("write")) offer();
  const load = () => Promise.all([get(path), all(`${path}/batches`, { order: "desc" })]);

  function draw([model, batches]) {
    const start =
      may("write") && "Start with a file of samples. You can check how it is read before anything is stored.";
    fill(summary, batches.length ? `${count(model.stored_rows, "sample")} stored` : start);
    if (!batches.length)
      return !may("write") && empty("No data yet", "Someone with a write key can add some.");
    const names = ["Added", "Source", "Samples", "Labelled", "Status", ""];
    return panel(
      "Batches",
      longTable(names, batches, (batch) => row(context, batch)),
    );
  }

  return [heading("Data", summary), place, await live(context, load, draw)];
}

function row({ path }, batch) {
  const address = `${path}/batches/${batch.id}`;

  async function toggle() {
    const stays = batch.learned ? " What was learned from it stays in the model." : "";
    await patch(address, { excluded: !batch.excluded });
    const text = batch.excluded ? "Batch included." : `Batch excluded from later jobs.${stays}`;
    announce(text, () => patch(address, { excluded: batch.excluded }));
  }

  function erase() {
    const loss = batch.learned
      ? "What was learned from them stays."
      : "They haven't been learned, and will be lost.";
    ask({
      name: `Erase ${count(batch.rows, "sample")}?`,
      text: `${loss} This can't be undone.`,
      verb: "Erase",
      look: "danger",
      submit: () => remove(address),
    });
  }

  const actions = [
    button(batch.excluded ? "Include" : "Exclude", toggle, "quiet"),
    button("Erase", erase, "quiet"),
  ];
  return [
    [when(batch.created_at), h("small.block", h("code", batch.id))],
    [
      SOURCES[batch.source],
      batch.filename && h("small.block", h("bdi", batch.filename)),
      batch.notes.map((note) => h("small.block", note)),
    ],
    whole(batch.rows),
    whole(batch.labelled),
    [
      statusBadge(batch.status),
      batch.status === "excluded" &&
        batch.learned &&
        h("small.block", "Learned earlier, and still in the model"),
    ],
    may("admin") && !batch.erased_at && h(".row.end.tight", actions),
  ];
}
