// A table's columns in the preview: what each is taken for and why, and the controls that change it.

import { fill, h } from "./dom.js";
import { cell, sentence, shortened } from "./format.js";
import { checkbox, longTable, select } from "./widgets.js";

const TYPES = [
  ["number", "Number"],
  ["category", "Category"],
  ["boolean", "Yes or no"],
  ["text", "Text"],
  ["ignore", "Leave out"],
];
const PROSE = "it looks like free text";
const VALUE_LENGTH = 40;
const FLAGS = [
  ["log", "number", "Log scale"],
  ["duration", "number", "Durations"],
  ["exact", "category", "Case and spaces count"],
  ["clock", "ignore", "Check readings by the hour"],
];

/** `changed` takes each column that is changed, by name. Without it they are only shown. */
export function columnsTable(columns, samples, changed) {
  function row(inferred) {
    const { name, type, reason } = inferred;
    const values = samples
      .filter((sample) => Object.hasOwn(sample, name))
      .map((sample) => cell(sample[name]));
    const isProse = reason?.startsWith(PROSE);
    const said = isProse ? `${PROSE}.${changed ? " To learn from it, choose the type Text." : ""}` : reason;
    const why = reason && (type === "ignore" ? `Left out because ${said}` : sentence(said));
    return [
      h("bdi", name),
      ...(changed ? controls(inferred, changed) : [new Map(TYPES).get(type), readings(inferred)]),
      h(
        ".muted",
        h("div", values.map((value) => shortened(value, VALUE_LENGTH)).join(" · ")),
        why && h("div", isProse ? h("mark", why) : why),
      ),
    ];
  }

  return longTable(["Column", "Type", "Read as", "First values"], columns, row);
}

/** For a table that was refused, so that nothing is known but its columns' `names`. */
export function typeMenus(names, changed, read) {
  function row({ id: name }) {
    function onchange({ target }) {
      if (target.value) changed.set(name, { name, type: target.value });
      else changed.delete(name);
      read();
    }

    const attributes = { value: changed.get(name)?.type ?? "", "aria-label": `Type of ${name}`, onchange };
    return [h("bdi", name), select([["", "Detect"], ...TYPES], attributes)];
  }

  return longTable(
    ["Column", "Type"],
    names.map((id) => ({ id })),
    row,
  );
}

function readings(column) {
  const flags = FLAGS.filter(([flag]) => column[flag]).map(([, , label]) => label);
  return [...flags, ...(column.missing ?? []).map((marker) => `${marker} is no reading`)].join(", ");
}

function controls(inferred, changed) {
  const { name } = inferred;
  const options = h(".row");
  const now = () => changed.get(name) ?? inferred;
  const change = (fields) => changed.set(name, { ...now(), reason: null, ...fields });

  function flag([field, , label]) {
    const onchange = ({ target }) => change({ [field]: target.checked });
    return checkbox(label, { checked: Boolean(now()[field]), "aria-label": `${label}: ${name}`, onchange });
  }

  function markers() {
    // What is no number goes to the service as it is, which refuses it.
    const parse = (word) => (Number.isFinite(Number(word)) ? Number(word) : word);
    return h("input", {
      value: (now().missing ?? []).join(" "),
      placeholder: "Marks no reading",
      "aria-label": `No reading: ${name}`,
      onchange: ({ target }) => change({ missing: (target.value.match(/\S+/g) ?? []).map(parse) }),
    });
  }

  function draw() {
    const { type } = now();
    const isTime = inferred.clock || inferred.reason === "it is a date or a time";
    const flags = FLAGS.filter(([field, owner]) => owner === type && (field !== "clock" || isTime));
    fill(options, flags.map(flag), type === "number" && markers());
  }

  function retype({ target }) {
    changed.set(
      name,
      target.value === inferred.type ? { ...inferred, reason: null } : { name, type: target.value },
    );
    draw();
  }

  draw();
  return [select(TYPES, { value: now().type, "aria-label": `Type of ${name}`, onchange: retype }), options];
}
