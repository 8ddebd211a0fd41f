// Follows the server's events (engine/ui/report.py), and says in words how each run stands.

import { api } from "../../scripts/api.js";
import { loaded } from "./film.js";

const MOST_RUNS = 64;
const ENDINGS = { execution_success: "finished", execution_error: "failed", execution_interrupted: "cancelled" };

/** Oldest first. They are kept apart from the nodes, which undo and a change of tab replace. */
export const runs = [];

const latest = ({ workflow, sampler }) => runs.findLast((run) => run.workflow === workflow && run.sampler === sampler);

const HANDLERS = {
  plan(run) {
    for (const earlier of runs) earlier.ended ??= "finished"; // a workflow's samplers run in turn
    runs.push(run);
    runs.splice(0, runs.length - MOST_RUNS);
  },
  reference({ done, ...address }) {
    Object.assign(latest(address) ?? {}, { referenced: done });
  },
  progress(progress) {
    Object.assign(latest(progress) ?? {}, { progress });
  },
  async filmstrip(data) {
    Object.assign(latest(data) ?? {}, { filmstrip: await loaded(data) });
  },
};

export function follow(changed) {
  const handle = (name, data) => {
    HANDLERS[name](data)?.then(changed);
    changed();
  };
  for (const name in HANDLERS) api.addEventListener(`diffvf.${name}`, ({ detail }) => handle(name, detail));
  for (const [name, ending] of Object.entries(ENDINGS)) {
    api.addEventListener(name, () => {
      for (const run of runs) run.ended ??= ending;
      changed();
    });
  }
  // A page that was loaded in the middle of a run has missed its start.
  const catchUp = async () => {
    const events = await (await api.fetchApi(`/diffvf/run?clientId=${api.clientId ?? api.initialClientId}`)).json();
    if (events.plan && latest(events.plan)?.prompt === events.plan.prompt) return;
    for (const [name, data] of Object.entries(events)) handle(name, data);
  };
  api.addEventListener("reconnected", catchUp);
  catchUp();
}

function duration(seconds) {
  if (seconds < 90) return `${seconds} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 90 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** `together` are the runs of the same workflow's samplers, `run` among them. */
export function status({ plan, referenced, progress, filmstrip, ended, auditions, previews }, together) {
  const step = `step ${(progress?.step ?? filmstrip?.step ?? 0) + 1} of ${plan.calls.length}`;
  if (ended === "cancelled") return auditions ? "Auditioned" : `Cancelled at ${step}`;
  if (ended === "failed") return `The workflow failed, at or after ${step}`;
  if (ended) {
    const made = together.reduce((sum, run) => sum + (run.progress?.made ?? 0), 0);
    const hint = previews ? "" : ". Turn on live previews to watch";
    return made ? `Last run: ${made} model calls made${hint}` : "Last run";
  }
  if (referenced < 1) return `Making the reference clip (${Math.round(100 * referenced)}%)`;
  if (!progress) return "Sampling";
  const within = progress.done ? ` (${Math.round(100 * progress.done)}%)` : "";
  const left = progress.seconds === null ? "" : `, about ${duration(progress.seconds)} left`;
  const resumed = progress.replays ? " (resumed)" : "";
  return `S${step.slice(1)}, call ${progress.call} of ${progress.calls}${within}${left}${resumed}`;
}
