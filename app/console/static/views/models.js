import { may, post, session } from "../api.js";
import { ask, button } from "../controls.js";
import { h } from "../dom.js";
import { count, describeInput, whole } from "../format.js";
import { importButton } from "../importing.js";
import { live } from "../live.js";
import { badge, empty, field, figures, heading, select } from "../widgets.js";

export const models = (context) =>
  live(
    context,
    () => context.all("v1/models"),
    (found) => list(context, found),
  );

function list(context, found) {
  const missing = session.identity.models?.filter((name) => !found.some((model) => model.name === name));
  const mayAdd = may("admin") && missing?.length !== 0;
  const add = mayAdd && [importButton(context), button("New model", () => create(missing), "primary")];
  if (!found.length) {
    const how = mayAdd ? "Create one, and drop a file on it." : "An admin can create one.";
    return empty(
      "No models yet",
      `A model finds the kinds of sample in your tables, text or images. ${how}`,
      add,
    );
  }
  return [
    heading(
      "Models",
      count(found.length, "model"),
      h("a.button", { href: "#/events" }, "Events of all models"),
      add,
    ),
    h("ul.cards.wide", found.map(card)),
  ];
}

function card(model) {
  const badges = [
    model.active_version ? badge(`Version ${model.active_version}`, "good") : badge("Not trained"),
    model.held_versions.length > 0 && badge(`${model.held_versions.length} held`, "warn"),
    model.pending_rows > 0 && badge(`${whole(model.pending_rows)} to learn`, "info"),
  ];
  return h(
    "li.card.model",
    { "data-key": model.name },
    h("h2.clip", h("a.cover", { href: `#/models/${model.name}` }, model.name)),
    h("p.muted", describeInput(model.input)),
    figures([
      ["Prototypes", whole(model.prototypes)],
      ["Stored samples", whole(model.stored_rows)],
    ]),
    h(".row", badges),
  );
}

/** A key that is limited to some models may create only those of them that are `missing`. */
function create(missing) {
  const hint = missing
    ? "This key is limited to these."
    : "Up to 64 letters, digits, _ . and -, starting with a letter or a digit.";
  const name = missing
    ? select(
        missing.map((each) => [each, each]),
        {},
      )
    : h("input", { required: true, autocomplete: "off", placeholder: "support-tickets" });
  ask({
    name: "New model",
    fields: field("Name", name, hint),
    verb: "Create",
    async submit() {
      if (!/^[a-z\d][\w.-]{0,63}$/i.test(name.value.trim())) throw new Error(`That name won't do. ${hint}`);
      const model = await post("v1/models", { name: name.value.trim() });
      location.assign(`#/models/${model.name}/data`);
    },
  });
}
