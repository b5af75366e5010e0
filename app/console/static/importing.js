// Adding an exported model file as a version, of this model or of a new one.

import { may, post } from "./api.js";
import { ask, button } from "./controls.js";
import { h } from "./dom.js";
import { announce } from "./saving.js";
import { field } from "./widgets.js";

export const importButton = (context) => may("admin") && button("Import", () => askForFile(context));

async function askForFile({ all, model }) {
  const models = await all("v1/models");
  const name = h("input", { required: true, autocomplete: "off", value: model?.name });
  // Export names its file NAME-VERSION.gmat.
  const suggest = () => (name.value ||= file.files[0]?.name.replace(/(-\d+)?( \(\d+\))?\.gmat$/, "") ?? "");
  const file = h("input", { type: "file", required: true, accept: ".gmat", onchange: suggest });

  async function submit() {
    const into = encodeURIComponent(name.value.trim());
    const active = models.find((each) => each.name === into)?.active_version;
    const { number, notes } = await post(`v1/admin/models/${into}/import`, file.files[0], {
      activate: !active,
    });
    announce(`Imported as version ${number}.`, null, notes);
    location.assign(
      `#/models/${into}/${active ? `compare?from=${active}&to=${number}` : `versions/${number}`}`,
    );
  }

  ask({
    name: "Import a model file",
    text: "If the model has an active version, that goes on serving until you activate this one.",
    fields: [
      field("File", file, "From Export, or from the library's save."),
      field("Model", name, "A new name makes a new model."),
    ],
    verb: "Import",
    submit,
  });
}
