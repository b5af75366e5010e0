import { post, remove, session } from "../api.js";
import { ask, button, secretNotice } from "../controls.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { badge, checkboxes, empty, field, heading, longTable, panel, select, when } from "../widgets.js";

const PATH = "v1/admin/keys";
const SCOPES = [
  ["read", "Read: score, and look at models"],
  ["write", "Write: also send and see samples, label and name"],
  ["admin", "Admin: everything"],
];

export async function keys(context) {
  const secrets = h(".stack");

  function list(items) {
    if (!items.length) return empty("No keys made yet", "Give each person and program a key of its own.");
    const row = (key) => [
      [h("bdi", key.name), h("small.block", h("code", key.id))],
      badge(key.scope),
      key.models?.join(", ") ?? "All",
      when(key.created_at),
      h(
        ".row.end",
        button("Revoke", () => revoke(key), "quiet"),
      ),
    ];
    return panel(null, longTable(["Name", "Scope", "Models", "Created", ""], items, row));
  }

  async function create() {
    const [name, scope] = [h("input", { required: true, maxlength: 256 }), select(SCOPES, {})];
    const own = session.identity.models;
    const names = own ?? (await context.all("v1/models")).map((model) => model.name);
    const hint = own
      ? "With none ticked, it sees all of these."
      : "With none ticked, it sees every model, and later ones.";
    const limit = checkboxes(
      "Only these models",
      names.map((each) => [each, each]),
      hint,
    );
    ask({
      name: "New key",
      fields: [field("Name", name), field("Scope", scope), names.length > 0 && limit.element],
      verb: "Create",
      async submit() {
        const made = await post(PATH, {
          name: name.value,
          scope: scope.value,
          models: limit.chosen() ?? own,
        });
        secrets.append(secretNotice(made.id, ["the key ", h("bdi", made.name)], made.key, made.notes));
      },
    });
  }

  function revoke(key) {
    ask({
      name: `Revoke ${key.name}?`,
      text: `Whatever uses the ${key.scope} key ${key.id} stops working at once.`,
      verb: "Revoke",
      look: "danger",
      async submit() {
        await remove(`${PATH}/${key.id}`);
        secrets.querySelector(`[data-key="${key.id}"]`)?.remove();
      },
    });
  }

  return [
    heading("Keys", "Who may use this service.", button("New key", create, "primary")),
    secrets,
    await live(context, () => context.all(PATH), list),
  ];
}
