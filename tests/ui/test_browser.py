"""The chart and the filmstrip, in Chromium, against one real server."""

import json
import re

import pytest
from playwright.sync_api import expect
from support import browser, site

from lab import server

pytestmark = pytest.mark.xdist_group("server")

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
    window.before = [];
    window.early ??= () => before.push(document.querySelector(".diffvf-chart .status").textContent);
    app.api.addEventListener("diffvf.reference", early);
}"""
WATCH_FILM = """() => {
    window.pictures = new Set();
    window.filmWatcher ??= setInterval(() => {
        const canvas = document.querySelector(".diffvf-chart .film canvas");
        if (canvas && /^Step/.test(document.querySelector(".diffvf-chart .status").textContent))
            pictures.add(canvas.toDataURL());
    }, 50);
}"""
TEXT_COLOURS = """() => {
    const context = document.createElement("canvas").getContext("2d");
    const paint = (colour) => {
        context.fillStyle = colour;
        context.fillRect(0, 0, 1, 1);
        return [...context.getImageData(0, 0, 1, 1).data];
    };
    return [...document.querySelectorAll(".diffvf-chart div")]
        .filter((element) => element.firstChild?.nodeType === Node.TEXT_NODE)
        .map((element) => [
            paint(getComputedStyle(element.closest(".diffvf-chart")).backgroundColor),
            paint(getComputedStyle(element).color),
        ]);
}"""
RECONNECT = """() => new Promise((resolve) => {
    app.api.addEventListener("reconnected", () => resolve());
    app.api.socket.close();
})"""
# Queues a workflow, and gives the last progress of its first sampler.
AFTER_THE_FIRST_SAMPLER = """output => new Promise((resolve) => {
    let last;
    app.api.addEventListener("diffvf.progress", ({ detail }) => (last = detail));
    app.api.addEventListener("diffvf.plan", () => last && resolve(last));
    app.api.queuePrompt(0, { output, workflow: {} });
})"""
ADD_AFTER_LONG_VIDEO = """
    const added = app.canvas.graph.add(LiteGraph.createNode(argument));
    added.pos = [find("DiffVFLongVideo").pos[0], 600];
    find("DiffVFLongVideo").connect(0, added, 0);
    added.connect(0, find("KSampler"), 0)
"""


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


def expect_bands(editor, frames):
    hint = re.compile(f"up to {frames} frames")
    expect(chart(editor).locator(".attention")).to_have_attribute("title", hint)


def test_the_chart_comes_back_after_an_edit_that_did_not_reach_the_server(editor):
    editor.drop(site.LAB_DEMO)
    expect(chart(editor)).to_contain_text(DEMO_PLAN)
    editor.page.route("**/diffvf/preview", lambda route: route.abort(), times=1)
    with editor.page.expect_event("requestfailed", lambda request: "diffvf" in request.url):
        editor.set("KSampler", steps=7)
    expect(chart(editor)).to_contain_text("in 7 steps")


def test_the_chart_draws_bands_and_counts_progress_within_a_pass(demo):
    demo.set("KSampler", seed=demo.drops)
    expect(chart(demo)).to_contain_text("in 1 pass")
    expect(chart(demo).locator(".reference-clips")).to_be_visible()
    for part in ("wide", "narrow", "query"):
        expect(chart(demo).locator(f".attention .{part}")).to_have_count(3)
    demo.page.evaluate(WATCH)
    demo.command("Comfy.QueuePrompt")
    expect(chart(demo)).to_contain_text("4 model calls made")
    assert "Making the reference clip (50%)" in demo.page.evaluate("before")
    statuses = [status for status, _ in demo.page.evaluate("seen")]
    for status, share in zip(statuses, (20, 40), strict=False):
        assert re.fullmatch(rf"Step 1 of 4, call 1 of 1 \({share}%\), about \d+ s left", status)


def test_the_chart_shows_each_call_that_the_model_gets(demo, base):
    demo.edit(ADD_AFTER_LONG_VIDEO, "Spy")
    demo.set(LONG_VIDEO, preset="paper")
    expect(chart(demo)).to_contain_text("dilated clips")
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
    assert re.fullmatch(r"Step 4 of 4, call (\d+) of \1, about 0 s left", statuses[-1])
    assert chart(demo).locator(".line").all_text_contents() == planned
    assert planned[1].startswith(f"{len(calls)} model calls")
    expect(chart(demo)).to_contain_text(f"{len(calls)} model calls made")

    demo.set("KSampler", steps=5)
    expect(chart(demo)).to_contain_text(re.compile("in 5 steps.*Preview", re.DOTALL))


def test_the_chart_follows_edits_and_undo_and_is_not_saved(demo):
    demo.set(LONG_VIDEO, window_frames=2)
    expect(chart(demo).locator(".error")).to_contain_text("window_frames is 2")
    demo.command("Comfy.Undo")
    expect_bands(demo, 25)
    demo.set(LONG_VIDEO, window_frames=49)
    expect_bands(demo, 37)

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
    expect_bands(demo, 37)
    assert any(":" in node for node in demo.export()[1])
    demo.command("Comfy.QueuePrompt")
    expect(chart(demo)).to_contain_text("model calls made")


def test_real_clicks_on_the_node_change_the_chart(demo):
    page = demo.page
    demo.set(LONG_VIDEO, window_frames=36)
    demo.show(LONG_VIDEO)
    if page.evaluate("LiteGraph.vueNodesMode"):
        click_through(demo, page.locator(".lg-node", has=page.locator(".diffvf-chart")))
        return
    demo.click_widget(LONG_VIDEO, "window_frames", across=0.94)
    expect_bands(demo, 29)
    demo.click_widget(LONG_VIDEO, "preset")
    page.get_by_role("menuitem", name="paper").click()
    expect(chart(demo)).to_contain_text("dilated clips")
    changes_the_chart(demo, lambda: demo.click_widget(LONG_VIDEO, "loop"))


def changes_the_chart(editor, act):
    before = chart(editor).inner_html()
    act()
    editor.page.wait_for_function(
        "([chart, before]) => chart.innerHTML !== before",
        arg=[chart(editor).element_handle(), before],
    )


def click_through(editor, widgets):
    """The plus of window_frames, another preset, and loop."""
    widgets.get_by_role("button", name="Increment").click()
    expect_bands(editor, 29)
    widgets.get_by_role("combobox", name="preset").click()
    editor.page.get_by_role("option", name="paper").click()
    expect(chart(editor)).to_contain_text("dilated clips")
    changes_the_chart(editor, widgets.get_by_role("switch").click)


def test_real_clicks_in_the_parameters_panel_change_the_chart_and_leave_its_width(demo):
    page = demo.page
    demo.set(LONG_VIDEO, window_frames=36)
    demo.show(LONG_VIDEO)
    width = chart(demo).bounding_box()["width"]
    demo.click_title(LONG_VIDEO)
    page.get_by_role("button", name="Toggle properties panel").first.click()
    click_through(demo, page.get_by_test_id("properties-panel"))
    page.get_by_role("button", name="Toggle properties panel").first.click()
    demo.show(LONG_VIDEO)
    assert chart(demo).bounding_box()["width"] == pytest.approx(width, abs=1)


def long_run(editor, steps):
    editor.set("KSampler", seed=editor.drops, steps=steps, control_after_generate="fixed")
    editor.show(LONG_VIDEO)
    expect(chart(editor)).to_contain_text(f"in {steps} steps")
    editor.page.get_by_test_id("queue-button").click()


def test_the_filmstrip_changes_during_a_run_plays_and_is_not_saved(demo):
    demo.page.evaluate(WATCH_FILM)
    long_run(demo, 30)
    expect(chart(demo)).to_contain_text("30 model calls made")
    assert demo.page.evaluate("pictures.size") > 3
    chart(demo).locator(".film canvas").click()
    picture = "document.querySelector('.player').toDataURL()"
    demo.page.wait_for_function(f"first => {picture} !== first", arg=demo.page.evaluate(picture))
    chart(demo).locator(".player").click()
    expect(chart(demo).locator(".player")).to_have_count(0)
    assert "base64" not in json.dumps(demo.export())


def test_an_edit_another_tab_a_reload_and_a_cancel_during_a_run(editor, client):
    editor.setting("Comfy.Workflow.Persist", True)
    editor.drop(site.LAB_DEMO)
    editor.set("EmptyHunyuanLatentVideo", width=128, height=128)
    long_run(editor, 150)
    expect(chart(editor)).to_contain_text(re.compile(r"Step \d+ of 150.* left"))
    editor.set("EmptyHunyuanLatentVideo", length=161)
    expect(chart(editor)).to_contain_text(re.compile("161 frames.*Before this edit: Step", re.S))
    editor.page.wait_for_timeout(1500)  # for the editor to keep its draft

    editor.visit(client.url)
    expect(chart(editor)).to_contain_text(re.compile(r"Step \d+ of 150"))
    editor.set("EmptyHunyuanLatentVideo", length=141)
    editor.setting("Comfy.Workflow.Persist", False)
    editor.drop(site.workflow("Enhance"))
    expect(chart(editor)).to_contain_text(f"{site.INPUT_FRAMES} frames")
    expect(chart(editor)).not_to_contain_text("of 150")
    editor.command("Workspace.PreviousOpenedWorkflow")
    editor.command("Comfy.Interrupt")
    expect(chart(editor)).to_contain_text(re.compile(r"Cancelled at step \d+ of 150"))


def reload(editor):
    workflow, _ = editor.export()
    editor.visit(editor.page.url.partition("#")[0])  # with its fragment, nothing would load
    editor.page.evaluate("workflow => app.loadGraphData(workflow)", workflow)
    editor.show("DiffVFResume")


def test_an_interrupted_run_is_offered_though_the_seed_has_changed(demo):
    demo.edit(ADD_AFTER_LONG_VIDEO, "DiffVFResume")
    demo.set(
        "KSampler", seed=(first := 77 + demo.drops), steps=7, control_after_generate="randomize"
    )
    demo.page.evaluate(
        "app.api.addEventListener('diffvf.filmstrip', () => app.api.interrupt(), {once: true})"
    )
    demo.command("Comfy.QueuePrompt")
    expect(chart(demo)).to_contain_text("Cancelled")

    def seed():
        nodes = demo.export()[1].values()
        return next(node["inputs"]["seed"] for node in nodes if node["class_type"] == "KSampler")

    reload(demo)
    assert seed() != first
    offer = demo.page.locator(".auditions").get_by_role("button", name="Resume")
    offer.click()
    assert seed() == first
    demo.command("Comfy.QueuePrompt")
    expect(chart(demo)).to_contain_text(re.compile("Last run: [1-6] model calls"))
    expect(offer).to_have_count(0)


def test_seeds_are_auditioned_and_the_chosen_one_goes_on(demo):
    demo.edit(ADD_AFTER_LONG_VIDEO, "DiffVFResume")
    demo.set("DiffVFResume", audition_steps=2)
    demo.set("CLIPTextEncode", text=f"take {demo.drops}")  # earlier auditions are still on the disk
    demo.set("KSampler", seed=100 * demo.drops, steps=6, control_after_generate="increment")
    demo.show("DiffVFResume")
    rows = demo.page.locator(".auditions .film")
    for count in (1, 2, 3):
        demo.command("Comfy.QueuePrompt")
        expect(rows).to_have_count(count)
        expect(chart(demo)).to_contain_text("Auditioned")
    reload(demo)
    expect(rows).to_have_count(3)
    rows.nth(1).get_by_role("button", name="Choose").click()
    sampler = next(own for own in demo.export()[1].values() if own["class_type"] == "KSampler")
    assert sampler["inputs"]["seed"] == 100 * demo.drops + 1
    demo.command("Comfy.QueuePrompt")
    expect(chart(demo)).to_contain_text("4 model calls made")
    demo.set("CLIPTextEncode", text="a shape sways")
    expect(rows).to_have_count(0)


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_all_of_the_charts_text_has_enough_contrast(editor, theme):
    editor.setting("Comfy.ColorPalette", theme)
    editor.drop(site.workflow("Enhance"))
    expect(editor.page.locator(".label .guidance")).not_to_have_count(0)
    colours = editor.page.evaluate(TEXT_COLOURS)
    assert len(colours) > 5
    for pair in colours:
        darker, lighter = sorted(map(luminance, pair))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair


def luminance(colour):
    """As WCAG 2 defines it."""
    shares = [value / 255 for value in colour[:3]]
    red, green, blue = (v / 12.92 if v < 0.04 else ((v + 0.055) / 1.055) ** 2.4 for v in shares)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def test_prompts_are_drawn_as_text(editor):
    editor.drop(site.workflow("Storyboard"))
    markup = "<img src=x> & <b>bold</b>"
    editor.set("DiffVFPromptTimeline", timeline=f"0s: {markup}\n5s cut: 猫")
    expect(chart(editor).locator(".span")).to_have_text([markup, "猫"])
    expect(chart(editor).locator(".cut")).to_have_text("猫")


def test_a_preview_follows_edits_beside_record_audio_and_uploads_nothing(editor):
    editor.drop(site.LAB_DEMO)
    editor.edit(
        """const recorder = app.canvas.graph.add(LiteGraph.createNode("RecordAudio"));
        window.recording = recorder.widgets.find(widget => widget.name === "audio");
        recording.serializeValue = async () => (window.uploaded = "take 1.wav")"""
    )
    editor.set("KSampler", steps=7)
    expect(chart(editor)).to_contain_text("in 7 steps")
    assert editor.page.evaluate("window.uploaded") is None
    assert {"audio": "take 1.wav"} in [node["inputs"] for node in editor.export()[1].values()]


def test_the_chart_of_a_finished_run_follows_the_saved_rate(editor):
    editor.drop(site.LAB_DEMO)
    long_run(editor, 2)
    expect(chart(editor)).to_contain_text("Last run")
    editor.set("DiffVFDecodeVideo", fps=47)
    expect(chart(editor)).to_contain_text("141 frames (3.0 s)")


def test_the_time_left_covers_both_samplers_of_a_split_schedule(editor):
    editor.drop(site.workflow("Wan 2.2 text"))
    prompt = site.with_stand_ins(site.shrunk(editor.export()[1]))
    for node in prompt.values():
        if node["inputs"].get("add_noise") == "disable":
            node["inputs"] |= {"steps": 1000, "end_at_step": 1000}  # or its time rounds to 0
    first = editor.page.evaluate(AFTER_THE_FIRST_SAMPLER, prompt)
    editor.page.evaluate("app.api.interrupt(null)")
    assert first["seconds"] > 0


def test_a_run_goes_on_after_a_lost_connection_and_stops_when_the_server_dies(editor, tmp_path):
    site.build(tmp_path)
    with editor.page.context.browser.new_page() as page:
        other = browser.Editor(page)
        with server.serve(tmp_path) as client:
            client.post("/api/settings", browser.SETTINGS)
            other.visit(client.url)
            other.drop(site.LAB_DEMO)
            other.set("EmptyHunyuanLatentVideo", width=128, height=128)
            other.set(LONG_VIDEO, preset="windows")
            other.set("KSampler", steps=500, control_after_generate="fixed")
            other.command("Comfy.QueuePrompt")
            expect(chart(other)).to_contain_text(" left")
            page.evaluate(RECONNECT)
            expect(chart(other)).to_contain_text(" left")
        stopped = re.compile(r"The server stopped answering at step \d+ of 500")
        expect(chart(other)).to_contain_text(stopped)
        page.evaluate("app.api.dispatchCustomEvent('execution_success', { prompt_id: 'later' })")
        expect(chart(other)).to_contain_text(stopped)


@pytest.mark.parametrize("body", [[1], "text", {"1": {}}, {"1": {"class_type": 1, "inputs": 2}}])
def test_the_route_refuses_what_is_not_a_workflow(client, body):
    assert client.post("/diffvf/preview", body).status_code == 400
