import { post, remove } from "../api.js";
import { ask, button, secretNotice } from "../controls.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { badge, empty, field, heading, longTable, panel, select, when } from "../widgets.js";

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
      when(key.created_at),
      h(
        ".row.end",
        button("Revoke", () => revoke(key), "quiet"),
      ),
    ];
    return panel(null, longTable(["Name", "Scope", "Created", ""], items, row));
  }

  function create() {
    const [name, scope] = [h("input", { required: true, maxlength: 256 }), select(SCOPES, {})];
    ask({
      name: "New key",
      fields: [field("Name", name), field("Scope", scope)],
      verb: "Create",
      async submit() {
        const made = await post(PATH, { name: name.value, scope: scope.value });
        secrets.append(
          h("div", { "data-key": made.id }, secretNotice(["the key ", h("bdi", made.name)], made.key)),
        );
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
