// Follows the server's events (engine/ui/report.py), and says in words how each run stands.

import { api } from "../../scripts/api.js";
import { loaded } from "./film.js";

const MOST_RUNS = 64;
const ENDINGS = { execution_success: "finished", execution_error: "failed", execution_interrupted: "cancelled" };

/** Oldest first. They are kept apart from the nodes, which undo and a change of tab replace. */
export const runs = [];

const fetched = async (route) => (await api.fetchApi(route)).json();
const latest = ({ workflow, sampler }) => runs.findLast((run) => run.workflow === workflow && run.sampler === sampler);

/** A run that was lost with the connection may yet be heard of. */
function end(prompt, ending) {
  for (const run of runs) if (run.prompt === prompt && (run.ended ?? "lost") === "lost") run.ended = ending;
}

const HANDLERS = {
  plan(run) {
    end(run.prompt, "finished"); // a workflow's samplers run in turn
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
    api.addEventListener(name, ({ detail }) => {
      end(detail.prompt_id, ending);
      changed();
    });
  }
  api.addEventListener("reconnecting", () => {
    for (const run of runs) run.ended ??= "lost";
    changed();
  });
  // A page that was loaded, or cut off, in the middle of a run has missed some of it.
  const catchUp = async () => {
    for (const { prompt } of runs.filter(({ ended }) => ended === "lost")) {
      const history = await fetched(`/history/${prompt}`);
      for (const [name] of history[prompt]?.status.messages ?? []) if (name in ENDINGS) end(prompt, ENDINGS[name]);
    }
    const { plan, ...events } = await fetched(`/diffvf/run?clientId=${api.clientId ?? api.initialClientId}`);
    const known = plan && latest(plan);
    if (plan && known?.prompt !== plan.prompt) handle("plan", plan);
    else if (known?.ended === "lost") delete known.ended;
    for (const [name, data] of Object.entries(events)) handle(name, data);
    changed();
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
  if (ended === "lost") return `The server stopped answering at ${step}`;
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
  const more = left && plan.uncounted_samplers ? " before the next stage" : "";
  const resumed = progress.replays ? " (resumed)" : "";
  return `S${step.slice(1)}, call ${progress.call} of ${progress.calls}${within}${left}${more}${resumed}`;
}
