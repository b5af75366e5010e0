// The model that the API reference's examples are about. It has what they name: samples from `ticket-1` on,
// five prototypes, two versions, an emerging group, a captured sample and a scoring.

import { post, reader, remove } from "./api.js";
import { ask, button } from "./controls.js";
import { count } from "./format.js";
import { follow } from "./learning.js";
import { announce } from "./saving.js";

export const EXAMPLE = "example";

const [PATH, ADMIN_PATH] = [`v1/models/${EXAMPLE}`, `v1/admin/models/${EXAMPLE}`];
const KINDS = { ok: [0, 2], card_lost: [10, 2], refund: [0, 12], transfer: [10, 12], top_up: [20, 7] };
const ROWS = 30; // of each kind

const { signal } = new AbortController();
const context = { ...reader(signal), signal };

export const exampleButton = () => button("Make the example model", askOrMake);

async function askOrMake() {
  const old = (await context.all("v1/models")).find(({ name }) => name === EXAMPLE);
  if (!old) return make();
  ask({
    name: `Replace the model named ${EXAMPLE}?`,
    text: `Its ${count(old.stored_rows, "stored sample")} and all its versions are erased for good.`,
    verb: "Replace",
    look: "danger",
    async submit() {
      await remove(PATH).catch((error) => error.status === 404 || Promise.reject(error));
      await make();
    },
  });
}

/** Points on a sunflower's spiral, which lie as evenly as a Gaussian's would. */
function cloud([x, y], rows, spread = 0.5) {
  return Array.from({ length: rows }, (_, at) => {
    const [radius, angle] = [spread * Math.sqrt(-2 * Math.log(1 - (at + 0.5) / rows)), 2.4 * at];
    return [x + radius * Math.cos(angle), y + radius * Math.sin(angle)].map((value) => +value.toFixed(3));
  });
}

async function run(path, body) {
  const job = await follow(context, await post(path, body), () => {});
  if (job.status !== "succeeded") throw new Error(job.error ?? "Its job was cancelled.");
}

const learn = (batch) => post(`${PATH}/batches`, batch).then(() => run(`${ADMIN_PATH}/update`, {}));

async function make() {
  await post("v1/models", { name: EXAMPLE, settings: { capture: true } });
  const labels = Object.keys(KINDS).flatMap((label) => Array(ROWS).fill(label));
  const usual = (rows) => Object.values(KINDS).flatMap((centre) => cloud(centre, rows));
  await learn({ samples: usual(ROWS), labels, ids: labels.map((_, at) => `ticket-${at + 1}`) });
  await learn({ samples: [...usual(8), ...cloud([5, 22], 7)] });
  await post(`${PATH}/assign`, { samples: [[-9, -9]] });
  await run(`${PATH}/scorings`, { samples: usual(1) });
  announce("The example model is ready.");
}
