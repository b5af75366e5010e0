// The API reference, drawn from the service's own OpenAPI document.

import { session } from "./api.js";
import { button } from "./controls.js";
import { fill, h } from "./dom.js";
import { EXAMPLE, exampleButton } from "./example.js";
import { masthead } from "./masthead.js";
import { fieldRow, fieldTables, jsonOf, openapi, prose } from "./schemas.js";
import { trial } from "./trial.js";
import { badge, failure, field, heading, notice, table } from "./widgets.js";

const TONES = { get: "info", post: "good", patch: "warn", delete: "bad" };

const oninput = () => (session.key = key.value.trim()); // for this page alone
const key = h("input", { type: "password", value: session.key ?? "", autocomplete: "off", oninput });

function details(method, path, spec) {
  const { description, parameters = [], requestBody, responses } = spec;
  const types = (body) => h("small", Object.keys(body.content ?? {}).join(", "));
  const rows = parameters.map((each) => fieldRow(each.name, each.schema, each.required, each.description));
  return h(
    ".stack",
    description && h("p", prose(description)),
    rows.length > 0 && table(["Parameter", "Type", ""], rows),
    requestBody && [h("h3", "Body"), types(requestBody), fieldTables(jsonOf(requestBody) ?? {})],
    Object.entries(responses)
      .filter(([status]) => status.startsWith("2"))
      .map(([status, reply]) => [h("h3", `Reply ${status}`), types(reply), fieldTables(jsonOf(reply) ?? {})]),
    h("h3", "Try it"),
    trial(method, path, spec),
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
  const element = h("details.operation", { id: spec.operationId, ontoggle }, summary);
  return element;
}

function reference({ info, paths, components }) {
  Object.assign(openapi, { paths, components });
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
    notice("info", prose(`The examples are for a small model named \`${EXAMPLE}\`.`), exampleButton()),
    h(".row", ...[...sections].map(([tag, section]) => button(tag, () => section.scrollIntoView()))),
    [...sections.values()],
  ];
}

masthead("./", "API", h("a.button.quiet", { href: "./" }, "Console"));
const content = await fetch("openapi.json")
  .then((response) => response.json())
  .then(reference, () => failure({ message: "The API's description can't be loaded. Reload the page." }));
fill(document.getElementById("page"), h("main", content));
