// The service's messages are written for its API. Here they get the words that the screens use.

/** The controls, by the API's names for them. */
export const NAMES = {
  label_column: "Label column",
  id_column: "Id column",
  text_column: "Text column",
  time_column: "Time column",
  meta_columns: "Meta columns",
  time_zone: "Time zone",
  date_order: "Order of dates",
  skip_stored_ids: "Leave out rows whose id is stored",
  granularity: "Granularity",
  max_prototypes: "Most prototypes",
  false_alarm_rate: "False-alarm rate",
  min_retention: "Least retention",
  auto_update_rows: "Update by itself after",
  auto_update_seconds: "Longest wait for an update",
  memory_rows: "Samples to remember",
  keep_versions: "Inactive versions to keep",
  capture_limit: "Most samples to capture",
};

const named = (name) => Object.hasOwn(NAMES, name) && `"${NAMES[name]}"`;
const PHRASES = [
  [/\b(?:body|query)(?:\.\w+)*?\.(\w+): /g, (_, name) => `${named(name) || name}: `],
  [/\b(?:body|query): |Value error, | \(--column [^)]*\)/g, ""],
  [/^settings: /, ""],
  [/^time: String should have at least 1 character/, "A series needs a time_column"],
  [/give label_column=folder/g, `set "Folders' names" to "Labels"`],
  [/give label_column=none/g, `set "Folders' names" to "Not labels"`],
  [/give skip_stored_ids/g, "tick skip_stored_ids"],
  [/in the model's input/g, "in the table of columns"],
  [/Look again, and resend\./g, "Save again to replace it."],
  [/(?:the option )?\b([a-z]+(?:_[a-z]+)+)\b/g, (whole, name) => named(name) || whole],
  [/`/g, ""],
];
// The service quotes users' own text like this, and it stays as it is.
const QUOTED = /((?<![\w'])'(?:[^'\\]|\\.)*'(?!\w))/;
const ROUTE =
  / [A-Z][^.]*?\b(?:GET|POST|PATCH|DELETE) (?:\/v1|it )\S*[^.]*\.?| (?:GET|POST|PATCH|DELETE) [^.]*\./g;

/** A sentence that sends its reader to a route is left out. */
export function inScreenWords(message) {
  const reword = (text) => PHRASES.reduce((so, [from, to]) => so.replace(from, to), text.replace(ROUTE, ""));
  return message
    .split(QUOTED)
    .map((part, at) => (at % 2 ? part : reword(part)))
    .join("");
}
