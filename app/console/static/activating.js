// Activating a version or rolling back to one, which says first what the model would no longer know.

import { may, post } from "./api.js";
import { ask, button } from "./controls.js";
import { count } from "./format.js";
import { wayBack } from "./learning.js";
import { announce } from "./saving.js";
import { notice } from "./widgets.js";

export function activateButton(context, { number, status, held_reason: reason }, look) {
  const { adminPath, all, get, path, refresh } = context;
  if (!may("admin") || !["held", "inactive"].includes(status)) return null;
  const isBack = status === "inactive" && number < context.model.active_version;
  const name = `${isBack ? "Roll back to" : "Activate"} version ${number}`;
  const verb = isBack ? "Roll back" : "Activate";
  const activate = (version) => post(`${adminPath}/versions/${version}/activate`);

  async function confirm() {
    const [model, versions, batches] = await Promise.all([
      get(path),
      all(`${path}/versions`),
      all(`${path}/batches`),
    ]);
    const before = model.active_version;
    if (before === number) return refresh();
    const isKept = model.settings.keep_versions !== 0;

    async function submit() {
      const pending = (await activate(number)).pending_batches.length;
      const batches = count(pending, "batch is", "batches are");
      const more = pending ? ` ${batches} pending again: exclude any corrupt one under Data.` : "";
      announce(
        `Version ${number} is active.${more}`,
        before && isKept && (() => activate(before).then(refresh)),
      );
      await refresh();
    }

    ask({
      name: `${name}?`,
      text: ["It answers every request from now on.", ...unlearned(number, versions, batches)].join(" "),
      fields: [reason && notice("warn", reason), before && !isKept && notice("warn", wayBack(model))],
      verb,
      submit,
    });
  }

  return button(look === "quiet" ? verb : name, confirm, look, { "aria-label": name });
}

/** What the active version has learned and this one hasn't, in sentences. */
function unlearned(number, versions, batches) {
  const byNumber = new Map(versions.map((each) => [each.number, each]));
  const known = new Set();
  for (let at = byNumber.get(number); at; at = byNumber.get(at.parent))
    for (const id of at.batches) known.add(id);
  const lost = batches.filter(({ id, learned }) => learned && !known.has(id));
  const fates = {
    learned: "will wait for the next update",
    excluded: "will stay out, being excluded",
    erased: "will be lost to it for good, being erased",
  };
  return Object.entries(fates).flatMap(([status, fate]) => {
    const rows = lost.reduce((sum, batch) => sum + (batch.status === status ? batch.rows : 0), 0);
    return rows ? `${count(rows, "sample")} that it hasn't learned ${fate}.` : [];
  });
}
