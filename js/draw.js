// Draws a plan that Python has computed (engine/ui/chart.py). Nothing here knows the method.

const CLIP_ROWS = 5;
const TONES = 3;
// As shares of a lane's height: one row of bars at most, and all of them, so that the hills keep room.
const BAR_PITCH = 0.08;
const BARS_SHARE = 0.45;
const CURVES = {
  fusion: "the dilated clips (fusion)",
  reference: "the reference clip",
  guidance: "the source (guidance)",
};

export function html(className, ...children) {
  const element = document.createElement("div");
  element.className = className;
  element.append(...children);
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** A drawing `width` units wide and 1 high, stretched to fill its lane. */
function stretched(width, paths) {
  return svg("svg", { viewBox: `0 0 ${width} 1`, preserveAspectRatio: "none" }, ...paths);
}

export function lane(name, label, hint, ...content) {
  const element = html(`lane ${name}`, html("label", ...label), html("plot", ...content));
  element.title = hint;
  return element;
}

/** One box for each latent, from `top(slot)` down to `bottom`. */
function boxes({ edges }, latents, top, bottom) {
  return latents.map((i, slot) => `M${edges[i]} ${bottom}V${top(slot)}H${edges[i + 1]}V${bottom}z`).join("");
}

const percent = (plan, frame) => `${(100 * frame) / plan.edges.at(-1)}%`;

const stepRange = (steps) => (steps.length > 1 ? `steps ${steps[0] + 1}-${steps.at(-1) + 1}` : `step ${steps[0] + 1}`);

/** An empty canvas, which film.js paints during a run. */
function film(plan, { previews }) {
  if (!previews) return [];
  const hint = "The video as the model predicts it now. Click to play it.";
  return [lane("film", ["\u25b6 video"], hint, document.createElement("canvas"))];
}

function keyframes(plan) {
  const marks = plan.keyframes.map((frame) => {
    const mark = html("keyframe");
    mark.title = `A keyframe at ${(frame / plan.fps).toFixed(1)} s`;
    mark.style.left = `clamp(4px, ${percent(plan, frame)}, 100% - 5px)`;
    return mark;
  });
  return marks.length ? [lane("keyframes", ["keyframes"], "", ...marks)] : [];
}

function prompts(plan) {
  if (!plan.prompts.length) return [];
  const spans = plan.prompts.map(({ start, stop, cut, text }) => {
    const [first, last] = [plan.edges[start], plan.edges[stop]];
    const span = html(cut ? "span cut" : "span", text);
    span.title = `Frames ${first} to ${Math.min(last, plan.frames) - 1}${cut ? ", after a cut" : ""}: ${text}`;
    span.style.left = percent(plan, first);
    span.style.width = percent(plan, last - first);
    return span;
  });
  return [lane("prompts", ["prompts"], "", ...spans)];
}

/** A row for each window's bar: the first in which it touches no other. */
function barRows(windows) {
  const taken = [];
  return windows.map(({ latents }) => {
    let row = taken.findIndex((used) => !latents.some((i) => used.has(i) || used.has(i - 1)));
    if (row < 0) row = taken.push(new Set()) - 1;
    for (const i of latents) taken[row].add(i);
    return row;
  });
}

function windows(plan) {
  const rows = barRows(plan.windows);
  const lastRow = Math.max(0, ...rows);
  const pitch = Math.min(BAR_PITCH, BARS_SHARE / (lastRow + 1));
  const ground = 1 - pitch * (lastRow + 1.5);
  const groups = plan.windows.map(({ latents, weights }, n) => {
    const bar = ground + pitch * (rows[n] + 0.7);
    const hill = (slot) => ground * (1 - weights[slot]);
    return svg(
      "g",
      { class: `window tone${n % TONES}` },
      svg("path", { class: "weight", d: boxes(plan, latents, hill, ground) }),
      svg("path", { class: "bar", d: boxes(plan, latents, () => bar, bar + 0.6 * pitch) }),
    );
  });
  const [name, noun] = plan.attention.length ? ["passes", "pass through the model"] : ["windows", "window"];
  const hint = `Each bar is a ${noun}. The hill above it is its weight in the result.`;
  return [lane(`windows ${name}`, [name], hint, stretched(plan.edges.at(-1), groups)), ...denser(plan)];
}

/** Bars without hills, for the windows that some steps run instead. */
function denser(plan) {
  if (!plan.denser.length) return [];
  const rows = barRows(plan.denser);
  const pitch = 1 / Math.max(4, Math.max(...rows) + 1);
  const groups = plan.denser.map(({ latents }, n) => {
    const top = 0.5 + pitch * (rows[n] - Math.max(...rows) / 2 - 0.3);
    const d = boxes(plan, latents, () => top, top + 0.6 * pitch);
    return svg("g", { class: `window tone${n % TONES}` }, svg("path", { class: "bar", d }));
  });
  const steps = stepRange(plan.denser_steps);
  const hint = `On ${steps}, while motion is decided, these windows replace those above. They overlap more.`;
  return [lane("denser", [`instead, on\n${steps}`], hint, stretched(plan.edges.at(-1), groups))];
}

/** One row for each of a few latents: itself, and the bands of its heads. */
function attention(plan) {
  const pitch = 1 / plan.attention.length;
  const paths = plan.attention.flatMap((bands, row) =>
    Object.entries(bands).map(([name, latents]) =>
      svg("path", { class: name, d: boxes(plan, latents, () => row * pitch, (row + 0.7) * pitch) }),
    ),
  );
  const hint =
    `Each row shows the neighbours, up to ${plan.band_frames} frames, that the bright frame attends to. With a ` +
    "reference clip, most heads need only the narrow band.";
  return paths.length ? [lane("attention", ["bands"], hint, stretched(plan.edges.at(-1), paths))] : [];
}

function references(plan) {
  const clips = plan.references.flat();
  const given = clips.filter((latent) => plan.given.includes(latent));
  const paths = Object.entries({ clips, given }).map(([name, latents]) =>
    svg("path", { class: `reference-${name}`, d: boxes(plan, latents, () => 0.3, 0.7) }),
  );
  const hint =
    "A reference clip (orange) is made first, with the prompt and any given frames (green) of this part of the " +
    "video. The heads that look far attend to it throughout.";
  return clips.length ? [lane("references", ["reference\nclip"], hint, stretched(plan.edges.at(-1), paths))] : [];
}

function clips(plan) {
  const rows = Math.min(plan.clips.length, CLIP_ROWS);
  const paths = plan.clips.map((latents, n) => {
    const top = (n % rows) / rows;
    const d = boxes(plan, latents, () => top, top + 0.7 / rows);
    return svg("path", { class: n < rows ? "clip" : "clip spare", d });
  });
  const label = rows < plan.clips.length ? `clips 1-${rows}` : `dilated clip${rows > 1 ? "s" : ""}`;
  const hint = "Each row is a dilated clip: the moments that one model call sees together.";
  return rows ? [lane(rows > 1 ? "clips" : "clips single", [label], hint, stretched(plan.edges.at(-1), paths))] : [];
}

function time(plan) {
  const ticks = plan.ticks.map(({ seconds, frame }) => {
    const tick = html("tick", `${seconds} s\n${frame}`);
    tick.style.left = percent(plan, frame);
    return tick;
  });
  return [lane("time", ["seconds\nframe"], "", ...ticks)];
}

function weights({ curves, calls }) {
  const names = Object.keys(curves);
  if (!names.length) return [];
  const paths = names.map((name) => {
    const stairs = curves[name].map((weight, step) => `V${1 - weight}H${step + 1}`);
    return svg("path", { class: `curve ${name}`, d: `M0 1${stairs.join("")}V1` });
  });
  const cursor = svg("rect", { class: "cursor", x: -1, width: 1, height: 1 });
  const legend = names.map((name) => html(name, `${name}\nweight`));
  const hint = `The weight on each step, from 0 to 1, of ${names.map((name) => CURVES[name]).join(" and ")}.`;
  return [lane("curves", legend, hint, stretched(calls.length, [cursor, ...paths]))];
}

/** The lanes that run along the steps, and their axis. */
function curves(plan) {
  const lanes = weights(plan);
  const ends = [html("first", "step 1"), html("last", `${plan.calls.length}`)];
  return lanes.length ? [...lanes, lane("steps", [], "", ...ends)] : [];
}

export const LANES = { film, prompts, keyframes, windows, attention, references, clips, time, curves };

const total = (numbers) => numbers.reduce((sum, number) => sum + number, 0);

/** One line of cost, or else a line for each sampler and their sum. */
function costs(views) {
  const known = views.filter(({ plan }) => plan?.cost);
  if (views.length < 2) return known.map(({ plan }) => plan.cost);
  const lines = known.map(({ sampler, plan }) => `#${sampler}: ${plan.cost}`);
  const calls = total(known.flatMap(({ plan }) => plan.calls));
  return known.length < views.length ? lines : [`${calls} model calls in ${views.length} samplers`, ...lines];
}

/** Fills `root` with `view`, which is a plan, an error or a message. `views` has one for each sampler. */
export function draw(root, lanes, view, views) {
  const { plan, error, message } = view;
  if (!plan) {
    const text = error ?? message ?? "The plan appears here when the workflow runs.";
    root.replaceChildren(html(error ? "message error" : "message", text), html("status"));
    return;
  }
  const figures = [...costs(views), plan.memory, plan.devices].filter(Boolean);
  const lines = [html("line video", plan.video), ...figures.map((text) => html("line", text))];
  for (const line of lines) line.title = line.textContent;
  const notes = [...new Set(views.flatMap((own) => own.plan?.notes ?? []))].map((note) => html("note", note));
  root.replaceChildren(...lines, ...notes, ...lanes.flatMap((one) => one(plan, view)), html("status"));
}

/** Marks the call that the model has just answered, on a chart that `draw` has filled. */
export function mark(root, { plan, progress, ended }) {
  const live = ended ? undefined : progress;
  const clip = plan.clips.findIndex((latents) => `${latents}` === `${live?.latents}`);
  root.querySelectorAll(".window").forEach((g, n) => g.classList.toggle("active", n === live?.window));
  root.querySelectorAll(".clip").forEach((path, n) => path.classList.toggle("active", n === clip));
  root.querySelector(".cursor")?.setAttribute("x", live?.step ?? -1);
}
