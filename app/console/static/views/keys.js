import { post, remove } from "../api.js";
import { fill, h } from "../dom.js";
import { ask, badge, button, empty, field, heading, notice, panel, select, table, when } from "../widgets.js";

const PATH = "v1/admin/keys";
const SCOPES = [
  ["read", "Read: score, and look at models"],
  ["write", "Write: also send and see samples, label and name"],
  ["admin", "Admin: everything"],
];

export async function keys({ all }) {
  const [secret, list] = [h("div"), h("div")];

  async function load() {
    const row = (key) => [
      h("bdi", key.name),
      badge(key.scope),
      when(key.created_at),
      h(
        ".row.end",
        button("Revoke", () => revoke(key), "quiet"),
      ),
    ];
    const rows = (await all(PATH)).map(row);
    fill(
      list,
      rows.length
        ? panel(null, table(["Name", "Scope", "Created", ""], rows))
        : empty("Only the admin key so far", "Give each person and program a key of its own."),
    );
  }

  function create() {
    const [name, scope] = [h("input", { required: true, maxlength: 256 }), select(SCOPES, {})];
    ask({
      name: "New key",
      fields: [field("Name", name), field("Scope", scope)],
      verb: "Create",
      async submit() {
        const { key } = await post(PATH, { name: name.value, scope: scope.value });
        fill(secret, notice("good", ["Copy this key now. It isn't shown again: ", h("code.secret", key)]));
        await load();
      },
    });
  }

  function revoke(key) {
    ask({
      name: `Revoke ${key.name}?`,
      text: "Whatever uses this key stops working at once.",
      verb: "Revoke",
      look: "danger",
      async submit() {
        await remove(`${PATH}/${key.id}`);
        fill(secret);
        await load();
      },
    });
  }

  await load();
  return [heading("Keys", "Who may use this service.", button("New key", create, "primary")), secret, list];
}
