// How a file is to be read: which columns hold labels, ids, texts, times and meta, and how they are written.

import { fill, h } from "./dom.js";
import { LOCAL_ZONE, shortened, whole } from "./format.js";
import { keep, kept } from "./places.js";
import { checkbox, field, select } from "./widgets.js";
import { NAMES } from "./wording.js";

const FOLDERS = [
  ["", "Labels, if there are several"],
  ["folder", "Labels"],
  ["none", "Not labels"],
];
const DECIMALS = [
  ["", "Detect"],
  [".", "Point"],
  [",", "Comma"],
];
const DATE_ORDERS = [
  ["", "Detect"],
  ["dmy", "Day, month, year"],
  ["mdy", "Month, day, year"],
  ["ymd", "Year, month, day"],
];
const HAS_COLUMNS = /\.(csv|tsv|tab|xls[xm]|parquet|jsonl?|ndjson)$/i;
const USUAL_NAMES = {
  label_column: /^(label|class|target|category|intent)$/i,
  text_column: /^(subject|title|text|message|sentence|body)$/i,
  time_column: /^(time|timestamp|date|datetime|(created|opened|received)([ _]at)?)$/i,
};
const BODY_NAMES = /^(text|message|sentence|body)$/i;
const NAME_LENGTH = 200;

export const nameOfFiles = ([first, ...rest]) =>
  shortened(first.name, NAME_LENGTH) + (rest.length ? ` and ${whole(rest.length)} more` : "");

/** The fields for one file. `changed` is called when they say something new, and once when they are ready. */
export function readingOptions(model, file, changed, isFirst) {
  const hasColumns = HAS_COLUMNS.test(file.name);
  const known = new Set();
  const names = h("datalist", { id: "columns" });
  const usual = model.time_and_meta;
  const options = {
    label_column: columnInput("None"),
    text_column: columnInputs(NAMES.text_column, "Another column of text", model.input?.text_column),
    id_column: columnInput("None"),
    time_column: columnInput(usual.time_column ?? model.input?.series?.time ?? "None"),
    meta_columns: columnInputs(NAMES.meta_columns, "Another meta column", usual.meta_columns),
    time_zone: h("input", { list: "zones", placeholder: usual.time_zone ?? "UTC", autocomplete: "off" }),
    date_order: select(DATE_ORDERS, {}),
    decimal: select(DECIMALS, {}),
    encoding: h("input", { placeholder: "Detect" }),
    sheet: h("input", { placeholder: "The only one" }),
  };
  const series =
    isFirst &&
    (model.input?.kind ?? "table") === "table" &&
    !model.input?.series &&
    seriesOptions(options.time_column);
  const values = () => Object.fromEntries(Object.entries(options).map(([name, { value }]) => [name, value]));
  const query = () => ({ ...values(), series: series ? series.value() : null });

  function suggest(columns) {
    for (const name of columns) known.add(name);
    fill(names, ...[...known].map((value) => h("option", { value })));
  }

  firstLine(file).then((header) => {
    const chosen = hasColumns ? { ...guesses(model, header), ...lastChoices(model, header) } : {};
    for (const [name, value] of Object.entries(chosen)) options[name].value = value;
    suggest(header);
    changed();
  });
  const more = h(
    "details",
    h("summary", "More options"),
    h(
      ".inputs.broad",
      field(NAMES.date_order, options.date_order),
      field("Decimal mark", options.decimal),
      field("Encoding", options.encoding),
      field("Sheet", options.sheet),
    ),
  );
  const fields = hasColumns
    ? [columnFields(options, model.input?.kind), series?.element, more]
    : folderField(file, options);
  const oninput = ({ target }) => known.has(target.value) && changed();
  return {
    element: h(".stack", { onchange: changed, oninput }, fields, hasColumns && [names, zoneList()]),
    query,
    suggest,
    unfold: () => (more.open = true),
    keepChoices: () => hasColumns && keep(`columns.${model.name}`, values()),
  };
}

const columnInput = (placeholder, attributes) =>
  h("input", { list: "columns", placeholder, autocomplete: "off", ...attributes });

/** Boxes for several columns, always with an empty one at the end. `usual` are taken if all are empty. */
function columnInputs(name, another, usual) {
  const element = h(".stack.tight", { oninput: extend });
  const inputs = () => [...element.querySelectorAll("input")];

  function extend() {
    if (inputs().at(-1).value) element.append(columnInput("And another", { "aria-label": another }));
  }

  element.append(field(name, columnInput([usual ?? "None"].flat().join(", "))));
  return {
    element,
    get value() {
      return inputs().flatMap(({ value }) => value || []);
    },
    set value(columns) {
      for (const column of columns) {
        inputs().at(-1).value = column;
        extend();
      }
    },
  };
}

function columnFields(options, kind) {
  const several = ({ element }, hint) => h(".field", element, h("small", hint));
  return h(
    ".inputs.broad",
    field(NAMES.label_column, options.label_column, "The known answers, if there are any."),
    (kind ?? "text") === "text" && several(options.text_column, "Learns from these alone, joined in order."),
    field(NAMES.id_column, options.id_column, "Your own name for each sample."),
    field(
      NAMES.time_column,
      options.time_column,
      "When each happened. Without a time, it is when it arrives.",
    ),
    field(NAMES.time_zone, options.time_zone, "Of the times that name none."),
    several(options.meta_columns, "Kept and shown with each sample, and not learned."),
  );
}

function seriesOptions(time) {
  const entity = columnInput("None");
  const past = h("input", { type: "number", min: 4, placeholder: "16" });
  const fields = h(
    ".inputs.broad",
    { hidden: true },
    field("Entity column", entity, "Whose reading each row is, if there are several."),
    field("Window", past, "How many rows make the recent past."),
  );

  function onchange({ target }) {
    fields.hidden = !target.checked;
    if (target.checked && !time.value) time.focus();
  }

  const choice = checkbox("A series: judge each row with those just before it", {
    onchange,
  });

  function value() {
    const series = {
      time: time.value,
      entity: entity.value || undefined,
      window: Number(past.value) || undefined,
    };
    return choice.control.checked ? JSON.stringify(series) : null;
  }

  return { element: [choice, fields], value };
}

function folderField(file, options) {
  const onchange = ({ target }) => (options.label_column.value = target.value);
  return (
    /\.zip$/i.test(file.name) && h(".inputs.broad", field("Folders' names", select(FOLDERS, { onchange })))
  );
}

const zoneList = () =>
  h(
    "datalist",
    { id: "zones" },
    Intl.supportedValuesOf("timeZone").map((value) => h("option", { value })),
  );

function guesses({ input, stored_rows: rows, active_version: version }, header) {
  const features = new Set(input?.columns?.map(({ name }) => name));
  const like = (role) => header.filter((name) => USUAL_NAMES[role].test(name) && !features.has(name));
  const [texts, [time]] = [like("text_column"), like("time_column")];
  const others = header.length - texts.length - (time ? 1 : 0);
  const isText = !input && others <= 3 && texts.some((name) => BODY_NAMES.test(name));
  const isFirst = !rows && !version && !input?.time_zone;
  return {
    label_column: like("label_column")[0] ?? "",
    ...(isText && { text_column: texts, time_column: time ?? "" }), // a table finds its own times
    ...(isFirst && LOCAL_ZONE !== "UTC" && { time_zone: LOCAL_ZONE }),
  };
}

/** The model itself remembers its other columns. */
function lastChoices(model, header) {
  const last = kept(`columns.${model.name}`, {});
  const fits = (column) => column === "" || (column && (!header.length || header.includes(column)));
  return Object.fromEntries(
    ["label_column", "id_column"].filter((role) => fits(last[role])).map((role) => [role, last[role]]),
  );
}

/** A guess at a CSV file's column names, for suggestions only: the service does the reading. */
async function firstLine(file) {
  if (!/\.(csv|tsv|tab)$/i.test(file.name)) return [];
  const start = file.slice(0, 65_536);
  const [line] = (await start.text().catch(() => "")).split(/[\r\n]/);
  return line.split(/[,;\t]/).map((name) => name.trim().replace(/^"|"$/g, ""));
}
