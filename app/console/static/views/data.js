import { may, patch, remove } from "../api.js";
import { ask, button, dropZone, paged } from "../controls.js";
import { fill, h } from "../dom.js";
import { count, whole } from "../format.js";
import { live } from "../live.js";
import { unlearnedIn } from "../losses.js";
import { cardList, memberCard } from "../members.js";
import { announce } from "../saving.js";
import { upload } from "../upload.js";
import { empty, heading, longTable, moment, panel, statusBadge, when } from "../widgets.js";
import { inScreenWords } from "../wording.js";

const PAGE = 24;
const SOURCES = {
  upload: "Upload",
  captured_fair: "Captured at random",
  captured_novel: "Captured as strange",
};

export async function data(context) {
  const { all, get, path } = context;
  const place = h("div");
  const summary = h("span");
  let latest = context.model;

  function offer() {
    const take = (files) => fill(place, upload({ ...context, model: latest }, files, offer));
    const hint = "CSV, Excel, Parquet, JSON, NumPy, lines of text, images, or a zip of images";
    fill(place, dropZone({ text: "Drop a file here, or choose one", hint, multiple: true, take }));
  }

  if (may("write")) offer();
  const load = () => Promise.all([get(path), all(`${path}/batches`, { order: "desc" })]);

  function draw([model, batches]) {
    latest = model;
    const start =
      may("write") && "Start with a file of samples. You can check how it is read before anything is stored.";
    fill(summary, batches.length ? `${count(model.stored_rows, "sample")} stored` : start);
    if (!batches.length)
      return !may("write") && empty("No data yet", "Someone with a write key can add some.");
    const names = ["Batch", "Added", "Samples", "Came labelled", "Status", ""];
    return panel(
      "Batches",
      longTable(names, batches, (batch) => row(context, batch)),
    );
  }

  return [heading("Data", summary), place, await live(context, load, draw)];
}

/** One batch's samples, in their order. */
export async function batch(context) {
  const { get, href, id, path } = context;
  const fetchPage = (cursor) => get(`${path}/batches/${id}/samples`, { limit: PAGE, cursor });
  const found = await get(`${path}/batches/${id}`);
  return [
    h("a.back", { href: href("data") }, "All batches"),
    heading(
      nameOf(found),
      [`${count(found.rows, "sample")}, added `, when(found.created_at)],
      statusBadge(found.status),
    ),
    await paged("samples", cardList(context), fetchPage, (sample) => memberCard(context, sample)),
  ];
}

const nameOf = ({ filename, source }) => h("bdi", filename ?? SOURCES[source]);

function row(context, batch) {
  const { href, path } = context;
  const address = `${path}/batches/${batch.id}`;

  async function toggle() {
    const stays = batch.learned ? " What was learned from it stays in the model." : "";
    await patch(address, { excluded: !batch.excluded });
    const text = batch.excluded ? "Batch included." : `Batch excluded from later jobs.${stays}`;
    announce(text, () => patch(address, { excluded: batch.excluded }));
  }

  async function erase() {
    const lost = await unlearnedIn(context, [batch]);
    const text = [
      lost && `The model has not learned ${lost} yet, which will be lost.`,
      batch.learned && "What it has learned from this batch stays.",
      "This can't be undone.",
    ];
    ask({
      name: `Erase ${count(batch.rows, "sample")}${batch.filename ? ` of ${batch.filename}` : ""}?`,
      text: text.filter(Boolean).join(" "),
      verb: "Erase",
      look: "danger",
      submit: () => remove(address).then(() => announce("Batch erased.")),
    });
  }

  const actions = [
    button(batch.excluded ? "Include" : "Exclude", toggle, "quiet"),
    button("Erase", erase, "quiet"),
  ];
  return [
    [
      may("write") && !batch.erased_at
        ? h("a", { href: href(`data/${batch.id}`) }, nameOf(batch))
        : nameOf(batch),
      h("small.block", h("code", batch.id)),
      batch.notes.map((note) => h("small.block", inScreenWords(note))),
    ],
    moment(batch.created_at),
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
