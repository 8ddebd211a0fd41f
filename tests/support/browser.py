"""ComfyUI's frontend in Chromium."""

import json
import os
import shutil
import uuid
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

PATIENCE_MS = 60_000
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
SETTINGS = {
    "Comfy.TutorialCompleted": True,
    "Comfy.VueNodes.Enabled": False,
    "Comfy.Minimap.Visible": False,
    "Comfy.Workflow.Persist": False,
    "LiteGraph.Canvas.MaximumFps": 10,
}
READY = "window.app?.extensionManager?.workflow.activeWorkflow && !app.extensionManager.spinner"
DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name, { type: "application/json" }));
    const event = new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true });
    document.querySelector("#graph-canvas").dispatchEvent(event);
}"""

SHOW = """type => {
    const { pos } = app.canvas.graph.nodes.find(node => node.type === type);
    Object.assign(app.canvas.ds, { scale: 1, offset: [300 - pos[0], 160 - pos[1]] });
    app.canvas.draw(true, true); // a click reaches only the nodes that were last drawn
}"""
TITLE_AT = """type => {
    const { pos } = app.canvas.graph.nodes.find(node => node.type === type);
    return app.canvasPosToClientPos([pos[0] + 200, pos[1] - 15]);
}"""
WIDGET_AT = """([type, name, across]) => {
    const node = app.canvas.graph.nodes.find(node => node.type === type);
    const { y } = node.widgets.find(widget => widget.name === name);
    return app.canvasPosToClientPos([node.pos[0] + across * node.size[0], node.pos[1] + y + 10]);
}"""


def chromium():
    names = (os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome")
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    give_up("No Chromium on PATH. Install it, or set CHROMIUM to its path.")


class Editor:
    """One page. `errors` collects its uncaught exceptions."""

    def __init__(self, page):
        self.page, self.errors, self.drops = page, [], 0
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.errors.append(error.stack))

    def drop(self, path):
        self.drops += 1
        name = f"{path.stem} {self.drops}"
        workflow = json.loads(path.read_text("utf-8")) | {
            "id": str(uuid.uuid4())
        }  # with no past runs
        self.page.evaluate(DROP, [f"{name}.json", json.dumps(workflow)])
        active = "name => app.extensionManager.workflow.activeWorkflow.filename === name"
        self.page.wait_for_function(active, arg=name, polling=100)

    def export(self):
        """The workflow as it would be saved, and in the API format."""
        both = self.page.evaluate(
            "async () => JSON.parse(JSON.stringify(await app.graphToPrompt()))"
        )
        for node in both["output"].values():
            node["inputs"].pop("video-preview", None)  # there only once the video has loaded
        return both["workflow"], both["output"]

    def edit(self, script, argument=None):
        """Runs `script` as one step of the undo history. `find(type)` is a node of the graph."""
        self.page.evaluate(
            f"""argument => {{
                const find = type => app.canvas.graph.nodes.find(node => node.type === type);
                app.canvas.emitBeforeChange();
                {script};
                app.canvas.emitAfterChange();
            }}""",
            argument,
        )

    def set(self, node_type, **values):
        self.edit(
            """for (const [name, value] of Object.entries(argument.values))
                find(argument.type).widgets.find(widget => widget.name === name).value = value""",
            {"type": node_type, "values": values},
        )

    def show(self, node_type):
        """Moves the view to the node, at full size."""
        self.page.evaluate(SHOW, node_type)
        self.page.wait_for_timeout(300)  # a frame or two

    def click_widget(self, node_type, name, across=0.5):
        """With the mouse, on the classic canvas."""
        self.show(node_type)
        self.page.mouse.click(*self.page.evaluate(WIDGET_AT, [node_type, name, across]))

    def click_title(self, node_type):
        self.show(node_type)
        self.page.mouse.click(*self.page.evaluate(TITLE_AT, node_type))

    def visit(self, url):
        self.page.goto(url, timeout=120_000)
        self.page.wait_for_function(READY, polling=200, timeout=120_000)
        # The loading screen waits for an animation that a headless browser may skip.
        self.page.add_style_tag(content=".p-blockui-mask { display: none }")

    def command(self, name):
        self.page.evaluate("name => app.extensionManager.command.execute(name)", name)

    def setting(self, name, value):
        self.page.evaluate("([k, v]) => app.extensionManager.setting.set(k, v)", [name, value])


@contextmanager
def editor(client, **options):
    executable = chromium()
    client.post("/api/settings", SETTINGS).raise_for_status()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=FLAGS)
        page = browser.new_page(**{"viewport": {"width": 1400, "height": 800}, **options})
        # The frontend asks the hosts of missing models for their sizes.
        page.route(lambda url: url.startswith("https:"), lambda route: route.abort())
        opened = Editor(page)
        opened.visit(client.url)
        yield opened
        browser.close()
