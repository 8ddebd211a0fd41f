// Paints the pictures of a prediction (engine/ui/filmstrip.py) along the timeline, and plays them.

import { api } from "../../scripts/api.js";
import { html, lane } from "./draw.js";

const DENSITY = 2; // canvas pixels to a CSS pixel, so that a zoomed node stays sharp
const painted = new WeakMap(); // by canvas: the filmstrip on it

/** The event's data, with its image decoded. */
export async function loaded(filmstrip) {
  const image = Object.assign(new Image(), { src: filmstrip.image });
  await image.decode();
  return { ...filmstrip, image, width: image.width / filmstrip.latents.length };
}

/** The left edge, in the image, of the picture that is shown at `frame`. */
function leftAt({ latents, width }, { edges }, frame) {
  return width * Math.max(latents.findLastIndex((latent) => edges[latent] <= frame), 0);
}

/** As many pictures as fit. Each shows the moment under its middle. */
function paint(canvas, filmstrip, plan) {
  if (!canvas.clientWidth || painted.get(canvas) === filmstrip) return;
  painted.set(canvas, filmstrip);
  const { image, width } = filmstrip;
  [canvas.width, canvas.height] = [DENSITY * canvas.clientWidth, DENSITY * canvas.clientHeight];
  const count = Math.max(Math.round((canvas.width / canvas.height) * (image.height / width)), 1);
  const pitch = canvas.width / count;
  for (let n = 0; n < count; n++) {
    const left = leftAt(filmstrip, plan, ((n + 0.5) / count) * plan.edges.at(-1));
    canvas.getContext("2d").drawImage(image, left, 0, width, image.height, n * pitch, 0, pitch - 1, canvas.height);
  }
}

/** Covers the chart with the run's latest prediction, at the video's own speed, until a click. */
function play(root, run) {
  const canvas = Object.assign(document.createElement("canvas"), { className: "player", title: "Click to close" });
  const started = performance.now();
  canvas.onclick = () => canvas.remove();
  root.append(canvas);
  (function next() {
    const { filmstrip, plan } = run;
    const frame = (((performance.now() - started) / 1000) * plan.fps) % plan.edges.at(-1);
    [canvas.width, canvas.height] = [filmstrip.width, filmstrip.image.height];
    canvas.getContext("2d").drawImage(filmstrip.image, -leftAt(filmstrip, plan, frame), 0);
    if (canvas.isConnected) requestAnimationFrame(next);
  })();
}

export function show(root, film, run) {
  if (!film || !run.filmstrip) return;
  const canvas = film.querySelector("canvas");
  canvas.onclick = film.querySelector(".label").onclick = () => play(root, run);
  paint(canvas, run.filmstrip, run.plan);
}

/** The auditions and interrupted runs on the server's disk (engine/ui/saved_runs.py), oldest first. */
let saved = [];

/** The queue's status changes whenever a run begins or ends. */
export function followSaved(changed) {
  const withPictures = async (run) => ({ ...run, filmstrip: run.filmstrip && (await loaded(run.filmstrip)) });
  let requests = 0;
  const refresh = async () => {
    const request = ++requests;
    const found = await Promise.all((await (await api.fetchApi("/diffvf/saved")).json()).map(withPictures));
    if (request === requests) saved = found;
    changed();
  };
  api.addEventListener("status", ({ detail }) => detail && refresh());
  refresh();
}

function rowOf(run, choose) {
  const seeds = run.seeds.map(([, , value]) => value).join(", ");
  const row = lane("film", [`\u25b6 ${seeds}`], `Seed ${seeds}, ${run.steps} steps saved`, document.createElement("canvas"));
  const textContent = run.auditions ? "Choose" : "Resume";
  row.append(Object.assign(document.createElement("button"), { textContent, onclick: () => choose(run) }));
  return row;
}

/** A row for each saved run of one of `views`. `choose` gets the run whose button is pressed. */
export function showSaved(root, views, choose) {
  const runs = saved.filter((run) => views.some(({ wording }) => wording === run.wording));
  let list = root.querySelector(".auditions");
  if (!list) root.querySelector(".status").before((list = html("auditions")));
  const key = runs.map(({ prompt, wording }) => prompt + wording).join();
  if (list.dataset.key !== key) list.replaceChildren(...runs.map((run) => rowOf(run, choose)));
  list.dataset.key = key;
  runs.forEach((run, n) => show(root, list.children[n], run));
}
