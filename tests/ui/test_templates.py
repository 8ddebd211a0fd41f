"""The shipped workflows, and those of earlier releases, in Chromium against a real server."""

import json
import re

import numpy
import pytest
from playwright.sync_api import expect
from support import site
from support.files import Played

from lab import demo, server
from lab.footage import Footage

pytestmark = pytest.mark.xdist_group("templates")
PLAN = re.compile("windows|pass")


def summaries(base):
    return re.findall(r"Diff-VF: (\d+ frames.*)\.", (base / "server.log").read_text("utf-8"))


def widget_values(workflow):
    return {node["id"]: node.get("widgets_values") or [] for node in workflow["nodes"]}


def opened_whole(editor, path):
    """Returns the workflow as the editor would save it."""
    editor.drop(path)
    expect(editor.page.locator(".diffvf-chart .video").first).to_contain_text(PLAN)
    saved, _ = editor.export()
    known = editor.page.evaluate("Object.keys(LiteGraph.registered_node_types)")
    assert {node["type"] for node in saved["nodes"]} <= set(known)
    stored = site.read(path)
    assert len(saved["links"]) == len(stored["links"])
    for node, values in widget_values(saved).items():
        before = widget_values(stored)[node]
        assert values[: len(before)] == before  # a later release may add widgets
    return saved


def run_small(editor, client, base):
    """With the optional parts too. Every sampler must do what its chart says."""
    editor.edit("for (const node of app.rootGraph.nodes) node.mode = 0")
    prompt = editor.export()[1]
    # The server validates before it queues, and then fails to load a placeholder.
    with pytest.raises(RuntimeError, match=r"Loader\w* failed"):
        client.run(prompt)
    tiny, before = site.shrunk(prompt), len(summaries(base))
    result = client.run(site.with_stand_ins(tiny))
    plans = [view["plan"] for view in client.post("/diffvf/preview", tiny).json()]
    logged = summaries(base)[before:]
    assert len(logged) == sum("latent_image" in node["inputs"] for node in tiny.values())
    assert [f"{plan['video']}; {plan['cost']}" for plan in plans] == logged
    videos = [Played(file) for file in server.saved_files(base, result.outputs)]
    assert {len(video.frames) for video in videos} == {int(logged[0].split()[0])}
    return videos, prompt


@pytest.mark.parametrize("path", site.WORKFLOWS, ids=lambda path: path.stem)
def test_a_workflow_loads_reloads_validates_and_saves_a_video(path, editor, client, base, tmp_path):
    saved = opened_whole(editor, path)
    prompt = editor.export()[1]
    (copy := tmp_path / "Saved.json").write_text(json.dumps(saved))
    editor.drop(copy)
    assert editor.export()[1] == prompt

    (video, *_), prompt = run_small(editor, client, base)
    kinds = {node["class_type"]: node["inputs"] for node in prompt.values()}
    if "PrimitiveFloat" in kinds:
        assert video.seconds == pytest.approx(kinds["PrimitiveFloat"]["value"], abs=0.75)
    assert bool(video.tracks) == ("LoadVideo" in kinds or "audio_vae" in kinds["DiffVFDecodeVideo"])


@pytest.mark.parametrize("path", site.RELEASED, ids=lambda path: f"{path.parent.name} {path.stem}")
def test_a_workflow_of_an_earlier_release_opens_whole_and_runs(path, editor, client, base):
    opened_whole(editor, path)
    if "VACE" in path.stem:  # a control video must be as long as the video
        editor.set("WanVaceToVideo", length=site.INPUT_FRAMES)
    run_small(editor, client, base)


def test_a_stored_correct_mode_opens_as_blend_and_runs(editor, client, base, tmp_path):
    released = next(path for path in site.RELEASED if "node by node" in path.stem)
    stored = released.read_text("utf-8").replace('"blend"', '"correct"')
    assert '"correct"' in stored
    (path := tmp_path / "Corrected.json").write_text(stored, "utf-8")
    editor.drop(path)
    _, prompt = run_small(editor, client, base)
    (fuse,) = (node for node in prompt.values() if node["class_type"] == "DiffVFLocalGlobalFuse")
    assert fuse["inputs"]["mode"] == "blend"


def test_an_api_prompt_with_the_correct_mode_runs(editor, client, base):
    editor.drop(site.workflow("Wan 2.1 text"))
    prompt = site.with_stand_ins(site.shrunk(editor.export()[1]))
    (fuse,) = (node for node in prompt.values() if node["class_type"] == "DiffVFLocalGlobalFuse")
    fuse["inputs"]["mode"] = "correct"
    assert server.saved_files(base, client.run(prompt).outputs)
    assert "plan" in client.post("/diffvf/preview", prompt).json()[0]


@pytest.mark.parametrize(
    ("name", "frames", "shown"),
    [("Enhance", 150, "150 frames (5.0 s)"), ("Extend", 241, "241 frames (8.0 s)")],
)
def test_an_uploaded_phone_video_keeps_its_frames_rate_framing_and_sound(
    name, frames, shown, editor, client, base, tmp_path
):
    source = Played(Footage(150, 36, 64).write(tmp_path / f"phone {name}.mp4"))
    editor.drop(site.workflow(name))
    with editor.page.expect_file_chooser() as chooser:
        editor.click_widget("LoadVideo", "upload")
    chooser.value.set_files(source.path)
    expect(editor.page.locator(".diffvf-chart .video").first).to_contain_text(shown)
    result = client.run(site.with_the_lab_model(editor.export()[1]))
    (saved,) = map(Played, server.saved_files(base, result.outputs))
    assert saved.pixels.shape == (frames, 64, 36, 3) and saved.rate == 30
    assert saved.packets == source.packets
    # The source's red rises to the right and its green downward, so a crop or a turn would show.
    now, before = saved.pixels[:150], source.pixels
    for channel in (0, 1):
        assert numpy.corrcoef(now[..., channel].ravel(), before[..., channel].ravel())[0, 1] > 0.8
    assert name != "Extend" or numpy.abs(now - before).mean() < 2


def test_the_lab_extension_template_triples_the_demos_clip(editor, client, base):
    demo.write_clip(0, clip := base / "input" / "clip.mp4")
    editor.drop(site.LAB_DEMO.with_stem("Lab extension"))
    (saved,) = map(Played, server.saved_files(base, client.run(editor.export()[1]).outputs))
    source = Played(clip)
    assert (len(saved.frames), saved.rate) == (3 * len(source.frames), source.rate)
    assert saved.packets == source.packets


def test_a_driving_video_that_fills_no_whole_latent_keeps_every_frame(editor, client, base):
    source = Played(Footage(102, 32, 32).write(base / "input" / "driving.mp4"))
    editor.drop(site.workflow("SCAIL"))
    prompt = site.with_stand_ins(site.shrunk(editor.export()[1]))
    (loader,) = (node for node in prompt.values() if node["class_type"] == "LoadVideo")
    loader["inputs"]["file"] = source.path.name
    (saved,) = map(Played, server.saved_files(base, client.run(prompt).outputs))
    assert (len(saved.frames), saved.rate, len(saved.tracks)) == (102, source.rate, 1)


@pytest.mark.parametrize("path", site.WORKFLOWS + site.LAB_WORKFLOWS, ids=lambda path: path.stem)
def test_a_template_opens_close_enough_to_read_its_note(path, editor):
    editor.page.set_viewport_size({"width": 1600, "height": 950})
    editor.page.evaluate(
        "([json, name]) => app.loadGraphData(json, true, true, name, { openSource: 'template' })",
        [site.read(path), path.stem],
    )
    expect(editor.page.locator(".comfy-markdown:visible")).to_contain_text(path.stem)
    editor.page.wait_for_timeout(300)
    assert not editor.page.evaluate("app.canvas.low_quality")


def test_the_templates_dialog_is_offered_every_workflow(client):
    offered = client.get("/api/workflow_templates").json()
    assert sorted(offered["diff-vf"]) == sorted(path.stem for path in site.WORKFLOWS)
    assert sorted(offered["diff-vf-lab"]) == [path.stem for path in site.LAB_WORKFLOWS]
