// The OpenAPI document's schemas, as tables and as examples.

import { h } from "./dom.js";
import { table } from "./widgets.js";

export const openapi = { paths: {}, components: {} };

/** Descriptions mark code with backticks. */
export const prose = (text = "") =>
  text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
export const jsonOf = (body) => body?.content?.["application/json"]?.schema;
const refName = (schema) => schema.$ref.split("/").at(-1);
const resolve = (schema) => (schema.$ref ? openapi.components.schemas[refName(schema)] : schema);
const partsOf = (schema) => schema.anyOf ?? schema.oneOf ?? (schema.items ? [schema.items] : []);

function typeOf(schema) {
  const { type, const: only, enum: values, properties } = resolve(schema);
  if (values || only !== undefined) return (values ?? [only]).map((each) => JSON.stringify(each)).join(" | ");
  if (schema.$ref && properties) return refName(schema);
  if (!type) return partsOf(resolve(schema)).map(typeOf).join(" | ") || "any";
  const item = typeOf(resolve(schema).items ?? {});
  const list = item.includes("|") ? `list of (${item})` : `list of ${item}`;
  return [type]
    .flat()
    .map((each) => (each === "array" ? list : each))
    .join(" | ");
}

export function fieldRow(name, schema, isRequired, description = schema.description) {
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
export function fieldTables(schema, seen = new Set()) {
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

/** What it is when it isn't null. */
export const mainOf = (schema) => (schema.anyOf ? mainOf(schema.anyOf[0]) : resolve(schema));

/** Its own example, or else one made of its required fields' examples. Undefined if it has none. */
export function exampleOf(schema) {
  const found = mainOf(schema);
  const examples = schema.examples ?? found.examples;
  if (examples) return examples[0];
  if (found.type === "array") return [exampleOf(found.items ?? {})];
  if (!found.properties) return found.default ?? found.enum?.[0];
  return Object.fromEntries((found.required ?? []).map((name) => [name, exampleOf(found.properties[name])]));
}
