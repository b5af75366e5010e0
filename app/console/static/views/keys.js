import { post, remove, session } from "../api.js";
import { ask, button, secretNotice } from "../controls.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { announce } from "../saving.js";
import {
  badge,
  checkboxes,
  empty,
  field,
  heading,
  longTable,
  moment,
  notice,
  panel,
  select,
} from "../widgets.js";

const PATH = "v1/admin/keys";
const SCOPES = [
  ["read", "Read: score, and look at models"],
  ["write", "Write: also send and see samples, label and name"],
  ["admin", "Admin: everything"],
];

const isOwn = (key) => key.id === session.identity.id;

export async function keys(context) {
  const secrets = h(".stack");
  let listed = [];

  function list(items) {
    // The secret of a key that was revoked, here or elsewhere, is of no more use.
    for (const { id } of listed.filter((old) => !items.some((key) => key.id === old.id)))
      secrets.querySelector(`[data-key="${id}"]`)?.remove();
    listed = items;
    if (!items.length) return empty("No keys made yet", "Give each person and program a key of its own.");
    const row = (key) => [
      [
        h("bdi", key.name),
        isOwn(key) && [" ", badge("Signed in", "info")],
        h("small.block", h("code", key.id)),
      ],
      badge(key.scope),
      key.models?.join(", ") ?? "All",
      moment(key.created_at),
      h(
        ".row.end",
        button("Revoke", () => revoke(key), "quiet", { "aria-label": `Revoke ${key.name} ${key.id}` }),
      ),
    ];
    return panel(null, longTable(["Name", "Scope", "Models", "Created", ""], items, row));
  }

  async function create() {
    const [name, scope] = [h("input", { required: true, maxlength: 256 }), select(SCOPES, {})];
    const namesake = h("small", { role: "status" });
    name.oninput = () => {
      const isTaken = listed.some((key) => key.name === name.value);
      namesake.textContent = isTaken ? "Another key has this name. Only their ids will tell them apart." : "";
    };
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
      fields: [field("Name", name, namesake), field("Scope", scope), names.length > 0 && limit.element],
      verb: "Create",
      async submit() {
        const made = await post(PATH, {
          name: name.value,
          scope: scope.value,
          models: limit.chosen() ?? own,
        });
        const what = ["the key ", h("bdi", made.name), ` (id ${made.id})`];
        secrets.append(secretNotice(made.id, what, made.key, made.notes));
      },
    });
  }

  function revoke(key) {
    ask({
      name: `Revoke ${key.name}?`,
      text: `Whatever uses the ${key.scope} key ${key.id} stops working at once.`,
      fields: isOwn(key) && notice("warn", "You are signed in with this key, so you will be signed out."),
      verb: "Revoke",
      look: "danger",
      async submit() {
        await remove(`${PATH}/${key.id}`);
        announce("Key revoked.");
      },
    });
  }

  return [
    heading("Keys", "Who may use this service.", button("New key", create, "primary")),
    secrets,
    await live(context, () => context.all(PATH), list),
  ];
}
