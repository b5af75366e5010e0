import { may, patch, remove } from "../api.js";
import { fill, h } from "../dom.js";
import { count, whole } from "../format.js";
import { upload } from "../upload.js";
import { ask, button, dropZone, empty, heading, longTable, panel, statusBadge, when } from "../widgets.js";

const SOURCES = {
  upload: "Upload",
  captured_fair: "Captured at random",
  captured_novel: "Captured as strange",
};

export async function data(context) {
  const { all, model, path } = context;
  const batches = await all(`${path}/batches`, { order: "desc" });
  const place = h("div");

  function offer() {
    const take = (files) => fill(place, upload(context, files, offer));
    const hint = "CSV, Excel, Parquet, JSON, NumPy, lines of text, images, or a zip of images";
    fill(place, dropZone({ text: "Drop a file here, or choose one", hint, multiple: true, take }));
  }

  if (may("write")) offer();
  const names = ["Added", "Source", "Samples", "Labelled", "Status", ""];
  const text = batches.length
    ? `${count(model.stored_rows, "sample")} stored`
    : may("write") && "Start with a file of samples. You can check how it is read before anything is stored.";
  return [
    heading("Data", text),
    place,
    batches.length
      ? panel(
          "Batches",
          longTable(names, batches, (batch) => row(context, batch)),
        )
      : !may("write") && empty("No data yet", "Someone with a write key can add some."),
  ];
}

function row({ path, refresh }, batch) {
  const address = `${path}/batches/${batch.id}`;
  const toggle = () => patch(address, { excluded: !batch.excluded }).then(refresh);

  function erase() {
    const loss = batch.learned
      ? "What was learned from them stays."
      : "They haven't been learned, and will be lost.";
    ask({
      name: `Erase ${count(batch.rows, "sample")}?`,
      text: `${loss} This can't be undone.`,
      verb: "Erase",
      look: "danger",
      submit: () => remove(address).then(refresh),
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
    statusBadge(batch.status),
    may("admin") && !batch.erased_at && h(".row.end.tight", actions),
  ];
}
