// The API reference's form for one operation, filled in with its example.

import { queryString, send as read, session } from "./api.js";
import { ask, button, form } from "./controls.js";
import { fill, h } from "./dom.js";
import { saveFile } from "./downloads.js";
import { EXAMPLE } from "./example.js";
import { count } from "./format.js";
import { exampleOf, jsonOf, mainOf, openapi } from "./schemas.js";
import { field, select } from "./widgets.js";

const LONGEST_REPLY = 20_000;
const MULTIPART = "multipart/form-data";

// By a collection's address, the id that this page last added to it.
const made = new Map();

export function trial(method, path, { operationId, parameters = [], requestBody, security }) {
  const inputs = parameters.map((each) => ({ ...each, input: inputFor(each) }));
  const inPath = (name) => inputs.find((each) => each.in === "path" && each.name === name);
  const filled = (template) =>
    template.slice(1).replace(/{(\w+)}/g, (_, name) => encodeURIComponent(inPath(name).input.value));
  const isExample = () => inPath("name")?.input.value === EXAMPLE;
  const schema = jsonOf(requestBody);
  const json = schema && h("textarea", { rows: 6, value: readable(exampleOf(schema)) });
  const types = Object.keys(requestBody?.content ?? {}).filter((type) => type !== "application/json");
  const file =
    types.length > 0 && h("input", { type: "file", required: !json, multiple: types.includes(MULTIPART) });
  const reply = h(".stack");

  /** The service makes ids, so no example has one. They are offered, and filled in where that is harmless. */
  async function offerIds(name, list) {
    const { input } = inPath(name);
    const prefix = path.slice(0, path.indexOf(`/{${name}}`));
    const source = [prefix, prefix.replace(/^\/(v1\/admin|v2)/, "/v1")].find(
      (each) => openapi.paths[each]?.get,
    );
    const isOfJobs = source === "/v1/jobs";
    const query = { limit: 100, model: isOfJobs ? EXAMPLE : null };
    const canRead = source && !/\/(\/|$)/.test(filled(source));
    const page = canRead && (await read("GET", filled(source), { query }).catch(() => null));
    const ids = (page?.items ?? []).map((item) => String(item.id ?? item.number));
    fill(
      list,
      ids.map((value) => h("option", { value })),
    );
    if (input.dataset.typed || ids.includes(input.value)) return;
    const isHarmless = isExample() || isOfJobs || isOfOwn(prefix);
    const own = made.get(filled(prefix));
    input.value = (own && (!source || ids.includes(own)) ? own : isHarmless ? ids[0] : null) ?? "";
  }

  /** Whether this collection lies under something that this page added. */
  const isOfOwn = (prefix) =>
    [...made].some(([address, id]) => filled(prefix).startsWith(`${address}/${id}/`));

  const ids = [...path.matchAll(/{(\w+)}/g)].map(([, name]) => name).filter((name) => name !== "name");
  const lists = ids.map((name) => h("datalist", { id: `${operationId}-${name}` }));

  async function offerAll() {
    fields.ariaBusy = "true";
    for (const [at, name] of ids.entries()) await offerIds(name, lists[at]);
    fields.ariaBusy = null;
  }

  async function submit() {
    const isAdmins = security?.some(({ key }) => key.includes("admin"));
    if (method === "get" || (method !== "delete" && (!isAdmins || isExample()))) return send();
    const name = `Send ${method.toUpperCase()} /${filled(path)}?`;
    if (method !== "delete") return ask({ name, text: "This request is real.", verb: "Send", submit: send });
    const text = `This request is real, and what it erases can't be brought back. ${await extent()}`;
    ask({ name, text, verb: "Send", look: "danger", submit: send });
  }

  /** How much lies at this address, if it says. */
  async function extent() {
    const found = openapi.paths[path].get && (await read("GET", filled(path)).catch(() => null));
    const rows = found?.stored_rows ?? found?.rows;
    if (rows == null) return "";
    const more = found.prototypes ? ` and ${count(found.prototypes, "prototype")}` : "";
    return `It has ${count(rows, "stored sample")}${more}.`;
  }

  function content() {
    if (!file?.files?.length) return json ? [json.value, "application/json"] : [];
    if (!file.multiple) return [file.files[0], types[0]];
    const parts = new FormData();
    for (const each of file.files) parts.append("file", each);
    return [parts];
  }

  async function send() {
    fill(reply);
    const given = (where) =>
      Object.fromEntries(
        inputs
          .filter((each) => each.in === where && each.input.value)
          .map(({ name, input }) => [name, input.rows ? input.value.split("\n") : input.value]),
      );
    const [body, type] = content();
    const headers = {
      Authorization: `Bearer ${session.key ?? ""}`,
      ...(type && { "Content-Type": type }),
      ...given("header"),
    };
    const options = { method: method.toUpperCase(), headers, body, cache: "no-store" };
    const response = await fetch(filled(path) + queryString(given("query")), options).catch(() => {
      throw new Error("No answer came. The service may have got the request all the same.");
    });
    const [shown, id] = await replyView(response, operationId);
    if (method === "post" && id) made.set(filled(path), id);
    fill(reply, shown);
  }

  const hint = (input) => input.rows && "One on each line.";
  const fields = h(
    ".inputs",
    inputs.map(({ name, input }) => field(name, input, hint(input))),
    lists,
  );
  for (const [at, name] of ids.entries()) inPath(name).input.setAttribute("list", lists[at].id);
  fields.addEventListener("input", ({ target }) => (target.dataset.typed = target.value));
  inPath("name")?.input.addEventListener("change", offerAll);
  const element = form(
    submit,
    fields,
    json && field("JSON body", json),
    file && field("File", file, json && "If you choose one, it is sent in place of the JSON."),
    h(".row", h("button.primary", "Send")),
    reply,
  );
  offerAll();
  return element;
}

/** Indented JSON, with each list of numbers on one line. */
const readable = (value) =>
  JSON.stringify(value, null, 2).replace(
    /\[\n([\s\d.,e+-]+)\]/g,
    (_, list) => `[${list.trim().replace(/\s+/g, " ")}]`,
  );

function inputFor({ name, schema, required, in: where }) {
  const { type, enum: values } = mainOf(schema);
  const example = where === "path" && name === "name" ? EXAMPLE : required ? exampleOf(schema) : null;
  const attributes = { required, value: [example ?? []].flat().join("\n") };
  if (type === "array") return h("textarea", { ...attributes, rows: 1 });
  const choices = type === "boolean" ? [true, false] : values;
  if (!choices) return h("input", { ...attributes, autocomplete: "off" });
  return select(
    ["", ...choices].map((choice) => [`${choice}`, `${choice}`]),
    attributes,
  );
}

/** What to show of a response, and the id in it. */
async function replyView(response, name) {
  const type = response.headers.get("content-type") ?? "text/plain";
  const blob = await response.blob();
  const data = blob.size && type.includes("json") ? JSON.parse(await blob.text()) : null;
  const isText = type.startsWith("text/");
  const text = data ? readable(data) : isText ? await blob.text() : `${type}, ${count(blob.size, "byte")}`;
  const isWhole = (data || isText) && text.length <= LONGEST_REPLY;
  const filename = response.headers.get("content-disposition")?.match(/filename="(.*?)"/)?.[1] ?? name;
  const shown = `${response.status}\n${text.slice(0, LONGEST_REPLY)}${text[LONGEST_REPLY] ? "…" : ""}`;
  const save =
    !isWhole &&
    h(
      ".row",
      button("Save the reply", () => saveFile(blob, filename)),
    );
  return [[h("pre", { tabindex: 0 }, shown), save], data?.id];
}
