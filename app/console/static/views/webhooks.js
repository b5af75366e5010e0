import { isPassing, post, remove, session } from "../api.js";
import { ask, button, secretNotice } from "../controls.js";
import { h } from "../dom.js";
import { count, sentence, whole } from "../format.js";
import { live } from "../live.js";
import { EVENT_TYPES } from "../news.js";
import { announce } from "../saving.js";
import {
  badge,
  checkboxes,
  empty,
  field,
  heading,
  longTable,
  moment,
  panel,
  select,
  statusBadge,
  when,
} from "../widgets.js";

const PATH = "v1/admin/webhooks";
const DELIVERIES = 100;

export async function webhooks(context) {
  const secrets = h(".stack");

  function list(items) {
    if (!items.length)
      return empty("No webhooks yet", "A webhook posts each event to a chat, a pager or your own program.");
    const row = (hook) => [
      h("a.address", { href: `#/webhooks/${hook.id}` }, hook.url),
      hook.model ?? "All",
      typesOf(hook),
      state(hook),
      h(
        ".row.end.tight",
        controls(hook, () => secrets.querySelector(`[data-key="${hook.id}"]`)?.remove(), "quiet"),
      ),
    ];
    return panel(null, longTable(["Address", "Model", "Events", "Deliveries", ""], items, row));
  }

  async function create() {
    const url = h("input", { type: "url", required: true, maxlength: 2000, placeholder: "https://" });
    const names = (await context.all("v1/models")).map(({ name }) => [name, name]);
    const model = select(session.identity.models ? names : [["", "All models"], ...names], {});
    const types = checkboxes(
      "Events",
      Object.entries(EVENT_TYPES).map(([type, { name }]) => [type, name]),
      "With none ticked, it gets all.",
    );
    const earlier = new Set((await context.all(PATH)).map(({ id }) => id));
    let unanswered = null;

    /** A try that got no answer may have made one, whose secret nobody has seen. */
    async function make(wanted) {
      const isOrphan = (hook) => !earlier.has(hook.id) && hook.url === unanswered;
      for (const { id } of unanswered ? (await context.all(PATH)).filter(isOrphan) : [])
        await remove(`${PATH}/${id}`);
      return post(PATH, wanted).catch((error) => {
        if (isPassing(error)) unanswered = wanted.url;
        throw error;
      });
    }

    ask({
      name: "New webhook",
      fields: [field("Address", url), field("Model", model), types.element],
      verb: "Create",
      async submit() {
        const made = await make({ url: url.value, model: model.value || null, types: types.chosen() });
        secrets.append(
          secretNotice(made.id, ["the signing secret of ", h("bdi", new URL(made.url).host)], made.secret),
        );
      },
    });
  }

  return [
    heading("Webhooks", "Where events are sent.", button("New webhook", create, "primary")),
    secrets,
    await live(context, () => context.all(PATH), list, { seconds: 5 }),
  ];
}

export async function webhook(context) {
  const address = `${PATH}/${context.id}`;
  const load = () =>
    Promise.all([context.get(address), context.get(`${address}/deliveries`, { limit: DELIVERIES })]);

  async function sendAll() {
    announce(`Sending ${count((await post(`${address}/retry`)).queued, "event")} again.`);
  }

  const row = (delivery) => [
    when(delivery.created_at),
    [
      EVENT_TYPES[delivery.type]?.name ?? sentence(delivery.type),
      delivery.event && h("small.block", h("code", delivery.event)),
    ],
    [
      statusBadge(delivery.status),
      delivery.next_attempt_at && h("small.block", "Next try at ", moment(delivery.next_attempt_at)),
    ],
    tries(delivery.log),
    delivery.event &&
      h(
        ".row.end",
        button("Send again", () => post(`${address}/deliveries/${delivery.id}/retry`), "quiet"),
      ),
  ];
  const draw = ([hook, { items, next }]) => [
    heading(
      h("span.address", hook.url),
      `${typesOf(hook)} · ${hook.model ?? "All models"}`,
      hook.pending + hook.failed > 0 && button("Send the undelivered now", sendAll),
      controls(hook, () => location.replace("#/webhooks"), "plain"),
    ),
    items.length
      ? panel(
          next ? `The newest ${DELIVERIES} deliveries` : "Deliveries",
          longTable(["Queued", "Event", "Status", "Last try", ""], items, row),
        )
      : empty("Nothing sent yet", "It gets the events from its creation on. Test sends a message now."),
  ];
  return [
    h("a.back", { href: "#/webhooks" }, "All webhooks"),
    await live(context, load, draw, { seconds: 3 }),
  ];
}

const typesOf = ({ types }) =>
  types?.map((type) => EVENT_TYPES[type]?.name ?? type).join(", ") ?? "All events";
const outcome = ({ status_code: status, error }) => error ?? `The receiver answered ${status}.`;

function state({ pending, failed }) {
  if (!pending && !failed) return h("span.muted", "None waiting");
  return h(
    ".row",
    pending > 0 && badge(`${whole(pending)} waiting`, "info"),
    failed > 0 && badge(`${whole(failed)} failed`, "bad"),
  );
}

function tries(log) {
  if (log.length < 2) return log.map(outcome);
  const line = (each) => h("li", moment(each.time), `: ${outcome(each)}`);
  return h("details", h("summary", outcome(log.at(-1))), h("ul.muted", log.toReversed().map(line)));
}

function controls(hook, deleted, look) {
  async function test() {
    const { status, log } = await post(`${PATH}/${hook.id}/test`);
    if (status !== "delivered") throw new Error(outcome(log.at(-1)));
    announce(`The test was delivered. ${outcome(log.at(-1))}`);
  }

  function erase() {
    const lost = hook.pending ? `, not even the ${whole(hook.pending)} waiting` : "";
    ask({
      name: "Delete this webhook?",
      text: `${hook.url} gets no more events${lost}. Its secret and its log are erased.`,
      verb: "Delete",
      look: "danger",
      submit: () => remove(`${PATH}/${hook.id}`).then(deleted),
    });
  }

  return [button("Test", test, look), button("Delete", erase, look)];
}
