// Puts the plan chart on the nodes, and keeps it current: a preview on each edit, then the run.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { LANES, draw, mark } from "./draw.js";
import { followSaved, show, showSaved } from "./film.js";
import { follow, runs, status } from "./runs.js";

const { film, prompts, keyframes, windows, attention, references, clips, time, curves } = LANES;
const RESUME = "DiffVFResume";
// Each node draws its own part of the plan.
const CHARTS = {
  DiffVFLongVideo: { height: 350, lanes: [film, prompts, keyframes, windows, attention, references, clips, time, curves] },
  DiffVFWeightedWindowSampler: { height: 240, lanes: [film, prompts, keyframes, windows, attention, time] },
  DiffVFTemporalExtendedSampler: { height: 160, lanes: [attention, references, clips, time] },
  DiffVFLocalGlobalFuse: { height: 160, lanes: [curves] },
  DiffVFSkipResidualGuidance: { height: 160, lanes: [curves] },
  DiffVFWorkers: { height: 200, lanes: [windows, time] },
  [RESUME]: { height: 280, lanes: [time] },
};
const WIDTH = 400;
const MARGIN = 10; // that the classic canvas keeps around a widget
const WATCH_MS = 250;
const RETRY_MS = 2000;
const SWITCHED_OFF = { message: "This node is bypassed or muted." };

const charts = new WeakMap(); // by node: { root, lanes, drawn }
let widgetCount = 0;
let previewed = { views: null }; // the workflow's state, and its views unless there can be none

/** Every node with its id in the API format, which is `5:2` inside a subgraph. */
function* allNodes(graph = app.rootGraph, prefix = "") {
  for (const node of graph.nodes) {
    yield [`${prefix}${node.id}`, node];
    if (node.subgraph) yield* allNodes(node.subgraph, `${prefix}${node.id}:`);
  }
}

/** For each sampler behind a node: its last run if nothing has been edited since, or else its preview. */
function viewsOf(id, ownRuns) {
  if (!previewed.views) return ownRuns.slice(-1);
  const previews = previewed.views.filter(({ nodes }) => nodes.includes(id));
  if (!previews.length) return [SWITCHED_OFF];
  // With wildcards, a run's words are never its preview's.
  const fits = (preview) => (run) => run.ended ? run.wording === preview.wording : run.signature === preview.signature;
  return previews.map((preview) => ownRuns.findLast(fits(preview)) ?? preview);
}

function statusOf(view, views, ownRuns) {
  if (view.prompt) return status(view, views.filter(({ prompt }) => prompt === view.prompt));
  const running = ownRuns.find(({ ended }) => !ended);
  if (running) return `Preview. Before this edit: ${status(running, [])}`;
  if (!view.plan) return "";
  return view.assumed ? `Preview, for ${view.assumed} by the file's name.` : "Preview.";
}

function renderChart(id, node, chart) {
  const ownRuns = runs.filter((run) => run.workflow === app.rootGraph.id && run.nodes.includes(id));
  const views = viewsOf(id, ownRuns);
  const failed = views.find(({ error }) => error);
  const lastRun = ownRuns.findLast((run) => views.includes(run));
  const view = failed ?? lastRun ?? views[0] ?? SWITCHED_OFF;
  const shown = [view, ...views];
  if (chart.drawn?.length !== shown.length || shown.some((own, n) => own !== chart.drawn[n])) {
    draw(chart.root, chart.lanes, views.length ? view : {}, views);
  }
  chart.drawn = shown;
  const line = chart.root.querySelector(".status");
  line.textContent = line.title = statusOf(view, views, ownRuns);
  if (node.comfyClass === RESUME) showSaved(chart.root, views, choose);
  if (!view.prompt) return;
  mark(chart.root, view);
  show(chart.root, chart.root.querySelector(":scope > .film"), view);
}

function render() {
  for (const [id, node] of allNodes()) if (charts.has(node)) renderChart(id, node, charts.get(node));
}

function setWidget(node, name, value) {
  const widget = node.widgets?.find((own) => own.name === name);
  if (widget) widget.value = value;
}

/** Fixes the seeds at those of a saved run, and lets the next run go to its end. */
function choose({ seeds }) {
  const nodes = new Map(allNodes());
  app.canvas.emitBeforeChange();
  for (const [id, name, value] of seeds) {
    setWidget(nodes.get(id), name, Number(value));
    setWidget(nodes.get(id), "control_after_generate", "fixed");
  }
  for (const node of nodes.values()) if (node.comfyClass === RESUME) setWidget(node, "audition_steps", 0);
  app.canvas.emitAfterChange();
  app.canvas.setDirty(true);
}

/** Some widgets, such as Record Audio's, would upload on export. They give their plain value instead. */
async function exportWithoutUploads(nodes) {
  const widgets = nodes.flatMap(([, node]) => node.widgets ?? []);
  const uploading = widgets.filter((widget) => widget.serializeValue?.constructor.name === "AsyncFunction");
  const uploads = uploading.map((widget) => widget.serializeValue);
  for (const widget of uploading) widget.serializeValue = undefined;
  try {
    return await app.graphToPrompt();
  } finally {
    uploading.forEach((widget, n) => (widget.serializeValue = uploads[n]));
  }
}

async function fetchPreviews(nodes) {
  const { output } = await exportWithoutUploads(nodes);
  const headers = { "Content-Type": "application/json" };
  const response = await api.fetchApi("/diffvf/preview", { method: "POST", headers, body: JSON.stringify(output) });
  if (response.status >= 502) throw new TypeError("A proxy could not reach the server.");
  return response.json();
}

/** A server that could not be reached, as while it restarts, is asked again. */
function noPreviews(error) {
  if (error instanceof TypeError) setTimeout(() => (previewed.state = null), RETRY_MS);
  return null;
}

/** All that a plan can depend on. No one event tells of an edit in every renderer and panel. */
function stateOf(nodes) {
  const plain = ({ value }) => (typeof value === "object" ? null : value);
  const own = ([id, node]) => [id, node.mode, node.title, node.inputs?.map(({ link }) => link), node.widgets?.map(plain)];
  return JSON.stringify([app.rootGraph.id, nodes.map(own)]);
}

async function watch() {
  try {
    const nodes = [...allNodes()];
    if (!nodes.some(([, node]) => charts.has(node))) return;
    const state = stateOf(nodes);
    if (state !== previewed.state) {
      previewed = { state, views: await fetchPreviews(nodes).catch(noPreviews) };
    }
    if (stateOf([...allNodes()]) === previewed.state) render();
  } finally {
    setTimeout(watch, WATCH_MS);
  }
}

app.registerExtension({
  name: "DiffVF.PlanChart",

  setup() {
    const href = new URL("chart.css", import.meta.url);
    document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href }));
    follow(render);
    followSaved(render);
    watch();
  },

  loadedGraphNode(node) {
    // Workflows of 0.1.0 and 0.2.0 may hold `correct`, which runs as `blend`.
    if (node.comfyClass === "DiffVFLocalGlobalFuse") setWidget(node, "mode", "blend");
  },

  nodeCreated(node) {
    if (!Object.hasOwn(CHARTS, node.comfyClass)) return;
    const { height, lanes } = CHARTS[node.comfyClass];
    const frame = Object.assign(document.createElement("div"), { className: "diffvf-chart" });
    const root = frame.appendChild(document.createElement("div"));
    frame.style.minHeight = `${height - 2 * MARGIN}px`;
    // Nodes 2.0 keeps the old element after an undo, unless the widget's type is new.
    const type = `diffvf-chart-${++widgetCount}`;
    // The Parameters panel cannot show the chart, and would leave it at the panel's width.
    const options = { getMinHeight: () => height, hideOnZoom: false, hideInPanel: true, serialize: false };
    // The option keeps the chart out of the API format, and the property out of saved workflows.
    node.addDOMWidget("plan", type, frame, options).serialize = false;
    node.setSize([Math.max(node.size[0], WIDTH), node.computeSize()[1]]);
    charts.set(node, { root, lanes });
  },
});
