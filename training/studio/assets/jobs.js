// The progress of a projection or a film.

import { report } from "./server.js";
import { order, status, watch } from "./work.js";

export function followJobs(kind, panel, { running = () => {}, done = () => {} } = {}) {
  let lastEnded = status.job?.state === "running" ? 0 : status.job?.number ?? 0;
  panel.querySelector("button").onclick = () => order("cancel", {});
  watch(() => {
    const job = status.job?.kind === kind ? status.job : null;
    panel.hidden = job?.state !== "running";
    if (!job) return;
    if (job.state === "running") {
      panel.querySelector("progress").value = job.done / job.total;
      panel.querySelector("output").value = `${Math.floor((100 * job.done) / job.total)}%`;
      running();
    } else if (job.number > lastEnded) {
      lastEnded = job.number;
      if (job.state === "failed") report(new Error(job.message));
      if (job.state === "done") queueMicrotask(() => done(job.result));
    }
  });
}
