"""The shipped workflows and the plan chart, in Chromium, against one real server."""

import json
import os
import re

import pytest
from playwright.sync_api import expect
from support import browser, site

from lab import server

pytestmark = pytest.mark.xdist_group("server")
expect.set_options(timeout=60_000)

LONG_VIDEO = "DiffVFLongVideo"
DEMO_PLAN = "141 frames (8.8 s) in"
# The frontend's listeners come first, so this one sees the chart after each event.
WATCH = """() => {
    window.seen = [];
    window.watcher ??= () => {
        const chart = document.querySelector(".diffvf-chart");
        const active = chart.querySelector(".active.window .bar, .active.clip");
        seen.push([chart.querySelector(".status").textContent, active.getAttribute("d")]);
    };
    app.api.addEventListener("diffvf.progress", watcher);
}"""
ADD_SPY = """
    const spy = app.canvas.graph.add(LiteGraph.createNode("Spy"));
    find("DiffVFLongVideo").connect(0, spy, 0);
    spy.connect(0, find("KSampler"), 0)
"""


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    browser.chromium()
    site.build(folder := tmp_path_factory.mktemp("site"))
    (folder / "output").mkdir(exist_ok=True)
    return folder


@pytest.fixture(scope="module")
def client(base):
    frontend = os.environ.get("FRONTEND_ROOT")
    with server.serve(base, *(("--front-end-root", frontend) if frontend else ())) as running:
        yield running


@pytest.fixture(scope="module")
def shared_editor(client):
    with browser.editor(client) as opened:
        yield opened


@pytest.fixture
def editor(shared_editor):
    shared_editor.errors.clear()
    yield shared_editor
    assert shared_editor.errors == []


@pytest.fixture(params=["classic", "nodes-2.0"])
def demo(request, editor):
    """The lab's workflow, in each renderer."""
    editor.setting("Comfy.VueNodes.Enabled", request.param != "classic")
    editor.drop(site.LAB_DEMO)
    editor.set("KSampler", steps=4)
    expect(chart(editor)).to_contain_text("in 4 steps")
    yield editor
    editor.setting("Comfy.VueNodes.Enabled", False)


def chart(editor):
    return editor.page.locator(".diffvf-chart:visible").first


def summaries(base):
    return re.findall(r"Diff-VF: (\d+ frames.*)\.", (base / "server.log").read_text("utf-8"))


def widget_values(workflow):
    return {node["id"]: node.get("widgets_values") or [] for node in workflow["nodes"]}


@pytest.mark.parametrize("path", site.WORKFLOWS, ids=lambda path: path.stem)
def test_a_workflow_loads_reloads_validates_and_saves_a_video(path, editor, client, base, tmp_path):
    editor.drop(path)
    expect(editor.page.locator(".diffvf-chart .video").first).to_contain_text(
        re.compile("windows|pass")
    )
    saved, prompt = editor.export()
    known = editor.page.evaluate("Object.keys(LiteGraph.registered_node_types)")
    assert {node["type"] for node in saved["nodes"]} <= set(known)
    shipped = widget_values(site.read(path))
    for node, values in widget_values(saved).items():
        # A newer ComfyUI may add widgets to its own nodes.
        assert values[: len(shipped[node])] == shipped[node]
    (copy := tmp_path / "Saved.json").write_text(json.dumps(saved))
    editor.drop(copy)
    assert editor.export()[1] == prompt

    editor.edit("for (const node of app.rootGraph.nodes) node.mode = 0")  # the optional parts too
    prompt = editor.export()[1]
    # The server validates before it queues, and then fails to load a placeholder.
    with pytest.raises(RuntimeError, match=r"Loader\w* failed"):
        client.run(prompt)

    tiny, before = site.shrunk(prompt), len(summaries(base))
    result = client.run(site.with_stand_ins(tiny))
    views, logged = client.post("/diffvf/preview", tiny).json(), summaries(base)[before:]
    lengths = {n["inputs"].get(k, 0) for n in tiny.values() for k in ("length", "length_frames")}
    assert set(site.saved_frames(base, result)) == {max(lengths) or site.INPUT_FRAMES}
    assert len(logged) == sum("latent_image" in node["inputs"] for node in tiny.values())
    assert all(re.search("windows|pass", line) for line in logged)
    if all(len(view["assumed"]) == 1 for view in views):  # nothing but the model was guessed
        assert [f"{view['plan']['video']}; {view['plan']['cost']}" for view in views] == logged


def test_the_templates_dialog_is_offered_every_workflow(client):
    offered = client.get("/api/workflow_templates").json()
    assert sorted(offered["diff-vf"]) == sorted(path.stem for path in site.WORKFLOWS)
    assert offered["diff-vf-lab"] == [site.LAB_DEMO.stem]


def test_the_chart_draws_bands_and_counts_progress_within_a_pass(demo):
    demo.set("KSampler", seed=demo.drops)
    expect(chart(demo)).to_contain_text("in 1 pass")
    for part in ("band", "queries", "anchors"):
        expect(chart(demo).locator(f".attention .{part}")).to_have_count(3)
    demo.page.evaluate(WATCH)
    demo.command("Comfy.QueuePrompt")
    expect(chart(demo)).to_contain_text("4 model calls made")
    statuses = [status for status, _ in demo.page.evaluate("seen")]
    assert statuses[:2] == [f"Step 1 of 4, call 1 of 1 ({share}%)" for share in (20, 40)]


def test_the_chart_shows_each_call_that_the_model_gets(demo, base):
    demo.set(LONG_VIDEO, preset="paper")
    expect(chart(demo)).to_contain_text("dilated clips")
    demo.edit(ADD_SPY)
    demo.set("KSampler", seed=demo.drops)  # or else the server answers from its cache
    (record := base / "output" / "calls.jsonl").unlink(missing_ok=True)
    planned = chart(demo).locator(".line").all_text_contents()
    demo.page.evaluate(WATCH)
    demo.command("Comfy.QueuePrompt")
    expect(chart(demo)).to_contain_text("Last run")

    calls = [json.loads(line) for line in record.read_text().splitlines()]
    statuses, shapes = zip(*demo.page.evaluate("seen"), strict=True)
    drawn = [[(int(frame) + 3) // 4 for frame in re.findall(r"M(\d+)", d)] for d in shapes]
    assert drawn == calls
    assert any(call[-1] - call[0] > len(call) for call in calls), "no dilated clip was run"
    assert statuses[1].startswith("Step 1 of 4, call 2 of")
    assert re.fullmatch(r"Step 4 of 4, call (\d+) of \1", statuses[-1])
    assert chart(demo).locator(".line").all_text_contents() == planned
    assert planned[1].startswith(f"{len(calls)} model calls")
    expect(chart(demo)).to_contain_text(f"{len(calls)} model calls made")

    demo.set("KSampler", steps=5)
    expect(chart(demo)).to_contain_text(re.compile("in 5 steps.*Preview", re.DOTALL))


def test_the_chart_follows_edits_and_undo_and_is_not_saved(demo):
    demo.set(LONG_VIDEO, window_frames=2)
    expect(chart(demo).locator(".error")).to_contain_text("window_frames is 2")
    expect(chart(demo).locator(".status")).to_contain_text("Assumes Wan")
    demo.command("Comfy.Undo")
    expect(chart(demo)).to_contain_text("attending to 33")
    demo.set(LONG_VIDEO, window_frames=49)
    expect(chart(demo)).to_contain_text("attending to 49")

    saved, prompt = demo.export()
    node = next(node for node in saved["nodes"] if node["type"] == LONG_VIDEO)
    assert node["widgets_values"] == ["balanced", 49, False]
    assert set(prompt[str(node["id"])]["inputs"]) == {"model", "preset", "window_frames", "loop"}

    demo.edit(f"find('{LONG_VIDEO}').mode = 4")
    expect(chart(demo)).to_contain_text("bypassed")


def test_the_chart_works_inside_a_subgraph(demo):
    demo.set("KSampler", seed=demo.drops)
    demo.edit(
        f"window.outer = app.rootGraph.convertToSubgraph(new Set([find('{LONG_VIDEO}')])).node"
    )
    demo.page.evaluate("app.canvas.openSubgraph(outer.subgraph, outer)")
    demo.set(LONG_VIDEO, window_frames=49)
    expect(chart(demo)).to_contain_text("attending to 49")
    assert any(":" in node for node in demo.export()[1])
    demo.command("Comfy.QueuePrompt")
    expect(chart(demo)).to_contain_text("model calls made")


def test_prompts_are_drawn_as_text(editor):
    editor.drop(next(path for path in site.WORKFLOWS if "timeline" in path.stem))
    markup = "<img src=x> & <b>bold</b>"
    editor.set("DiffVFPromptTimeline", timeline=f"0s: {markup}\n5s cut: 猫")
    expect(chart(editor).locator(".span")).to_have_text([markup, "猫"])
    expect(chart(editor).locator(".cut")).to_have_text("猫")


def test_a_preview_never_makes_a_widget_upload(editor):
    editor.drop(site.LAB_DEMO)
    expect(chart(editor)).to_contain_text(DEMO_PLAN)
    editor.edit("find('KSampler').widgets[0].serializeValue = async () => (window.uploaded = 1)")
    editor.set("KSampler", steps=7)
    expect(chart(editor)).to_contain_text("when the workflow runs")
    assert editor.page.evaluate("window.uploaded") is None


@pytest.mark.parametrize("body", [[1], "text", {"1": {}}, {"1": {"class_type": 1, "inputs": 2}}])
def test_the_route_refuses_what_is_not_a_workflow(client, body):
    assert client.post("/diffvf/preview", body).status_code == 400
