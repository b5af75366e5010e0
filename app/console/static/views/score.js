import { filesForm, post, remove } from "../api.js";
import { ask, button, download, dropZone, form } from "../controls.js";
import { fill, h } from "../dom.js";
import { count, percent, whole } from "../format.js";
import { isOpen } from "../learning.js";
import { live } from "../live.js";
import { nameOfFiles, readingOptions } from "../reading.js";
import { announce } from "../saving.js";
import { checkbox, heading, longTable, moment, panel, statusBadge } from "../widgets.js";
import { inScreenWords } from "../wording.js";

const FORMATS = { csv: "CSV", parquet: "Parquet" };

export async function score(context) {
  const { all, go, model, path } = context;
  const place = h(".stack");

  async function submit(body, query) {
    go(`jobs/${(await post(`${path}/scorings`, body, query)).id}`);
  }

  function take(files) {
    const { element, query } = readingOptions(model, files[0], () => {});
    const keepAll = checkbox("Keep the file's own columns in the result", { checked: true });
    const filename = nameOfFiles(files);
    const send = () => submit(filesForm(files), { ...query(), filename, keep_all: keepAll.control.checked });
    const actions = h(".row", h("button.primary", "Score"), button("Choose another file", offer, "quiet"));
    fill(place, panel(h("bdi", filename), element, form(send, keepAll, actions)));
  }

  function offer() {
    const hint = "Any file that Data takes. It is not learned, captured or counted.";
    const stored =
      model.stored_rows > 0 &&
      button("Score the stored samples", () => submit(undefined, { keep_all: true }));
    fill(
      place,
      dropZone({ text: "Drop a file here, or choose one", hint, multiple: true, take }),
      stored && h(".row", stored),
    );
  }

  const draw = (items) =>
    items.length > 0 &&
    panel(
      "Results",
      longTable(["Of", "Submitted", "Outcome", "Kept until", ""], items, (item) => row(context, item)),
    );
  offer();
  return [
    heading("Score a file", "Get each sample's prototype, label and novelty as a file."),
    place,
    await live(context, () => all(`${path}/scorings`), draw, { isSettled: (items) => !items.some(isOpen) }),
  ];
}

/** Buttons that save a finished scoring's result. */
export const downloads = ({ model, path }, id, look) =>
  Object.entries(FORMATS).map(([format, name]) =>
    button(
      name,
      () => download(`${model.name}-scored.${format}`, `${path}/scorings/${id}/result`, { format }),
      look,
      {
        "aria-label": `Download ${name}`,
      },
    ),
  );

export const scoredInWords = ({ rows, novel, based_on: version }) =>
  `Version ${version} scored ${count(rows, "sample")}, and flagged ${whole(novel)} as novel (${percent(novel / (rows || 1))}).`;

function row(context, scoring) {
  const { id, filename, source, status, result, expires_at: expiry } = scoring;
  const name = filename ?? (source === "stored" ? "The stored samples" : "A file");
  const erase = () =>
    ask({
      name: `Erase the result for ${name}?`,
      text: "No stored sample is erased, and you can score them again.",
      verb: "Erase",
      look: "danger",
      submit: () => remove(`${context.path}/scorings/${id}`).then(() => announce("Result erased.")),
    });
  return [
    h("a", { href: context.href(`jobs/${id}`) }, h("bdi", name)),
    moment(scoring.created_at),
    result
      ? [scoredInWords(result), result.notes.map((note) => h("small.block", inScreenWords(note)))]
      : statusBadge(status),
    expiry && moment(expiry),
    h(".row.end.tight", result && downloads(context, id, "quiet"), button("Erase", erase, "quiet")),
  ];
}
