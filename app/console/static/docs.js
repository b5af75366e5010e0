// The API reference, drawn from the service's own OpenAPI document.

import { session } from "./api.js";
import { ask, button, form } from "./controls.js";
import { fill, h } from "./dom.js";
import { masthead } from "./masthead.js";
import { badge, failure, field, heading, table } from "./widgets.js";

const LONGEST_REPLY = 20_000;
const TONES = { get: "info", post: "good", patch: "warn", delete: "bad" };

const key = h("input", { type: "password", value: session.key ?? "", autocomplete: "off" });
let schemas;

/** Descriptions mark code with backticks. */
const prose = (text = "") => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
const refName = (schema) => schema.$ref.split("/").at(-1);
const resolve = (schema) => (schema.$ref ? schemas[refName(schema)] : schema);
const partsOf = (schema) => schema.anyOf ?? schema.oneOf ?? (schema.items ? [schema.items] : []);

function typeOf(schema) {
  const { type, const: only, enum: values, properties } = resolve(schema);
  if (values || only !== undefined) return (values ?? [only]).map((each) => JSON.stringify(each)).join(" | ");
  if (schema.$ref && properties) return refName(schema);
  if (type === "array") return `list of ${typeOf(schema.items ?? {})}`;
  return partsOf(schema).map(typeOf).join(" | ") || [type ?? "any"].flat().join(" | ");
}

function fieldRow(name, schema, isRequired, description = schema.description) {
  const limits = Object.entries({
    default: schema.default,
    "at least": schema.minimum,
    "at most": schema.maximum,
    above: schema.exclusiveMinimum,
    below: schema.exclusiveMaximum,
  }).filter(([, value]) => value != null);
  return [
    [h("code.whole", name), isRequired && h("small.block", "required")],
    [typeOf(schema), h("small.block", limits.map((pair) => pair.join(" ")).join(", "))],
    prose(description),
  ];
}

/** A table for the schema, and one for each object that it holds. */
function fieldTables(schema, seen = new Set()) {
  const found = resolve(schema);
  if (seen.has(found)) return null;
  seen.add(found);
  if (!found.properties) return partsOf(found).map((part) => fieldTables(part, seen));
  const fields = Object.entries(found.properties);
  const rows = fields.map(([name, each]) => fieldRow(name, each, found.required?.includes(name)));
  return [
    table([schema.$ref ? refName(schema) : "Field", "Type", ""], rows),
    fields.map(([, each]) => fieldTables(each, seen)),
  ];
}

function exampleOf(schema) {
  const found = resolve(schema.anyOf?.[0] ?? schema);
  if (found.examples) return found.examples[0];
  if (found.type === "array") return [exampleOf(found.items ?? {})];
  if (!found.properties)
    return found.default ?? found.enum?.[0] ?? { string: "", boolean: false }[found.type] ?? 1;
  return Object.fromEntries((found.required ?? []).map((name) => [name, exampleOf(found.properties[name])]));
}

function details(method, path, { description, parameters = [], requestBody, responses }) {
  const json = (body) => body?.content?.["application/json"]?.schema;
  const types = (body) => h("small", Object.keys(body.content ?? {}).join(", "));
  const rows = parameters.map((each) => fieldRow(each.name, each.schema, each.required, each.description));
  return h(
    ".stack",
    description && h("p", prose(description)),
    rows.length > 0 && table(["Parameter", "Type", ""], rows),
    requestBody && [h("h3", "Body"), types(requestBody), fieldTables(json(requestBody) ?? {})],
    Object.entries(responses)
      .filter(([status]) => status.startsWith("2"))
      .map(([status, reply]) => [h("h3", `Reply ${status}`), types(reply), fieldTables(json(reply) ?? {})]),
    h("h3", "Try it"),
    trial(method, path, parameters, json(requestBody)),
  );
}

function trial(method, path, parameters, bodySchema) {
  const inputs = parameters.map((each) => ({ ...each, input: h("input", { required: each.required }) }));
  const body =
    bodySchema && h("textarea", { rows: 6, value: JSON.stringify(exampleOf(bodySchema), null, 2) });
  const reply = h("pre", { hidden: true, tabindex: 0 });

  function submit() {
    if (method !== "delete") return send();
    const text = "This request is real, and what it erases can't be brought back.";
    ask({ name: `Send DELETE ${path}?`, text, verb: "Send", look: "danger", submit: send });
  }

  async function send() {
    const given = (where) =>
      inputs
        .filter((each) => each.in === where && each.input.value)
        .map(({ name, input }) => [name, input.value]);
    const values = new Map(given("path"));
    const address = path.slice(1).replace(/{(\w+)}/g, (_, name) => encodeURIComponent(values.get(name)));
    const headers = [["Authorization", `Bearer ${key.value.trim()}`], ...given("header")];
    if (body) headers.push(["Content-Type", "application/json"]);
    const options = { method: method.toUpperCase(), headers, body: body?.value };
    const response = await fetch(`${address}?${new URLSearchParams(given("query"))}`, options);
    const type = response.headers.get("content-type") ?? "text/plain";
    let text = /json|text/.test(type) ? await response.text() : `(${type})`;
    if (text && type.includes("json")) text = JSON.stringify(JSON.parse(text), null, 2);
    reply.textContent = `${response.status}\n${text.slice(0, LONGEST_REPLY)}${text[LONGEST_REPLY] ? "…" : ""}`;
    reply.hidden = false;
  }

  const fields = h(".inputs", ...inputs.map(({ name, input }) => field(name, input)));
  return form(
    submit,
    fields,
    body && field("JSON body", body),
    h(".row", h("button.primary", "Send")),
    reply,
  );
}

function operation([method, path, spec]) {
  const scope = spec.security?.flatMap(Object.values).flat()[0];
  const summary = h(
    "summary",
    badge(method.toUpperCase(), TONES[method]),
    h("code", path),
    h("span.muted", spec.summary),
    scope && h("small", scope),
  );
  const ontoggle = () => element.children.length > 1 || element.append(details(method, path, spec));
  const element = h("details.operation", { ontoggle }, summary);
  return element;
}

function reference({ info, paths, components }) {
  schemas = components.schemas;
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, spec]) => [method, path, spec]),
  );
  const tagOf = ([, , spec]) => spec.tags?.[0] ?? "Other";
  const sections = new Map(
    [...new Set(operations.map(tagOf))].map((tag) => [
      tag,
      h(
        "section.panel.operations",
        h("h2", tag),
        operations.filter((each) => tagOf(each) === tag).map(operation),
      ),
    ]),
  );
  const problem = fieldTables({ $ref: "Problem" });
  sections.set(
    "Errors",
    h("section.panel", h("h2", "Errors"), h("p", "Under /v1, as RFC 9457 problems."), problem),
  );
  return [
    heading(
      "API reference",
      `${info.summary} Release ${info.version}.`,
      h("a.button", { href: "openapi.json" }, "openapi.json"),
    ),
    field("Key", key, prose("Sent as `Authorization: Bearer KEY` by the requests that you try here.")),
    h(".row", ...[...sections].map(([tag, section]) => button(tag, () => section.scrollIntoView()))),
    [...sections.values()],
  ];
}

masthead("./", "API", h("a.button.quiet", { href: "./" }, "Console"));
const content = await fetch("openapi.json")
  .then((response) => response.json())
  .then(reference, () => failure({ message: "The API's description can't be loaded. Reload the page." }));
fill(document.getElementById("page"), h("main", content));
