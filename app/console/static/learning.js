// Starting jobs, and following them.

import { isPassing, may, pause, post } from "./api.js";
import { button, inputsSaved } from "./controls.js";

export const isOpen = (job) => ["queued", "running"].includes(job.status);

/** Submits a job that learns, and opens its page. */
export async function startJob({ adminPath, go }, kind, body = {}) {
  const job = await post(`${adminPath}/${kind}`, body);
  go(`jobs/${job.id}`);
}

/** An update trains a model that has no version, and unlike `train` it can't replace one made meanwhile. */
export const learn = (context) => inputsSaved().then(() => startJob(context, "update"));

/** What becomes of the active version once another replaces it. */
export const wayBack = ({ settings, active_version: version }) =>
  settings.keep_versions === 0
    ? `This can't be undone: the model keeps no inactive version, so version ${version} will be erased.`
    : "You can roll back.";

export function learnButton(context, look = "primary") {
  const text = context.model.active_version ? "Start an update" : "Start training";
  return may("admin") && button(text, () => learn(context), look);
}

/** Reports each state of the job, and resolves to the last. It outlasts a restart of the service. */
export async function follow({ get, signal }, job, report) {
  report(job);
  while (isOpen(job)) {
    await pause(0.5, signal);
    try {
      job = await get(`v1/jobs/${job.id}`);
      report(job);
    } catch (error) {
      if (!isPassing(error)) throw error;
      report({ ...job, stage: "waiting for the service to answer" });
      await pause(2, signal);
    }
  }
  return job;
}
