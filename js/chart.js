// Puts the plan chart on the nodes, and keeps it current: a preview on each edit, then the run.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { LANES, draw, mark } from "./draw.js";

const { prompts, windows, attention, clips, time, curves } = LANES;
// Each node draws its own part of the plan.
const CHARTS = {
  DiffVFLongVideo: { height: 290, lanes: [prompts, windows, attention, clips, time, curves] },
  DiffVFWeightedWindowSampler: { height: 180, lanes: [prompts, windows, attention, time] },
  DiffVFTemporalExtendedSampler: { height: 150, lanes: [attention, clips, time] },
  DiffVFLocalGlobalFuse: { height: 150, lanes: [curves] },
  DiffVFSkipResidualGuidance: { height: 150, lanes: [curves] },
};
const WIDTH = 400;
const QUIET_MS = 250;
const SWITCHED_OFF = { message: "This node is bypassed or muted." };

const charts = new WeakMap(); // by node: { root, lanes, drawn }
// By workflow and node id, because undo and a change of tab make new nodes: { preview, run }
const states = new Map();
let widgetCount = 0;
let timer;
let latestRequest;

function stateOf(workflow, id) {
  const key = `${workflow}/${id}`;
  if (!states.has(key)) states.set(key, { preview: {} });
  return states.get(key);
}

/** Every node with its id in the API format, which is `5:2` inside a subgraph. */
function* allNodes(graph = app.rootGraph, prefix = "") {
  for (const node of graph.nodes) {
    yield [`${prefix}${node.id}`, node];
    if (node.subgraph) yield* allNodes(node.subgraph, `${prefix}${node.id}:`);
  }
}

function render() {
  for (const [id, node] of allNodes()) {
    const chart = charts.get(node);
    if (!chart) continue;
    const { preview, run, edited } = stateOf(app.rootGraph.id, id);
    const view = run && (run.running || !edited) ? run : preview;
    if (chart.drawn !== view) draw(chart.root, chart.lanes, view);
    chart.drawn = view;
    if (view === run) mark(chart.root, run);
  }
}

/** Exporting the workflow makes some widgets, such as a webcam's, capture and upload. */
function exportHasSideEffects(nodes) {
  const widgets = nodes.flatMap(([, node]) => node.widgets ?? []);
  return widgets.some((widget) => widget.serializeValue?.constructor.name === "AsyncFunction");
}

async function fetchPreviews() {
  const { output } = await app.graphToPrompt();
  const headers = { "Content-Type": "application/json" };
  const response = await api.fetchApi("/diffvf/preview", { method: "POST", headers, body: JSON.stringify(output) });
  return response.json();
}

async function refresh() {
  const [workflow, nodes] = [app.rootGraph.id, [...allNodes()]];
  const ids = nodes.filter(([, node]) => charts.has(node)).map(([id]) => id);
  if (!ids.length) return;
  const request = (latestRequest = exportHasSideEffects(nodes) ? null : fetchPreviews().catch(() => null));
  const views = await request;
  if (request !== latestRequest) return;
  for (const id of ids) {
    const state = stateOf(workflow, id);
    const preview = views ? (views.find((view) => view.nodes.includes(id)) ?? SWITCHED_OFF) : {};
    // A new seed changes the workflow but not its plan, so the last run stays on show.
    if (JSON.stringify(preview) !== JSON.stringify(state.preview)) Object.assign(state, { preview, edited: true });
  }
  render();
}

function refreshSoon() {
  clearTimeout(timer);
  timer = setTimeout(refresh, QUIET_MS);
}

function onRunEvent(name, update) {
  api.addEventListener(name, ({ detail }) => {
    for (const id of detail.nodes) update(stateOf(detail.workflow, id), detail);
    render();
  });
}

function onRunEnd() {
  for (const { run } of states.values()) if (run) run.running = false;
  render();
}

app.registerExtension({
  name: "DiffVF.PlanChart",

  setup() {
    const href = new URL("chart.css", import.meta.url);
    document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href }));
    api.addEventListener("graphChanged", refreshSoon);
    onRunEvent("diffvf.plan", (state, { plan }) => Object.assign(state, { run: { plan, running: true }, edited: false }));
    onRunEvent("diffvf.progress", ({ run }, progress) => run && Object.assign(run, { progress }));
    for (const name of ["execution_success", "execution_error", "execution_interrupted"]) {
      api.addEventListener(name, onRunEnd);
    }
  },

  nodeCreated(node) {
    if (!Object.hasOwn(CHARTS, node.comfyClass)) return;
    const { height, lanes } = CHARTS[node.comfyClass];
    const frame = Object.assign(document.createElement("div"), { className: "diffvf-chart" });
    const root = frame.appendChild(document.createElement("div"));
    frame.style.minHeight = `${height - 20}px`; // the classic canvas keeps a margin of 10
    // Nodes 2.0 keeps the old element after an undo, unless the widget's type is new.
    const type = `diffvf-chart-${++widgetCount}`;
    const options = { getMinHeight: () => height, hideOnZoom: false, serialize: false };
    // The option keeps the chart out of the API format, and the property out of saved workflows.
    node.addDOMWidget("plan", type, frame, options).serialize = false;
    node.setSize([Math.max(node.size[0], WIDTH), node.computeSize()[1]]);
    charts.set(node, { root, lanes });
    refreshSoon();
  },
});
