"""The chart's data and the log's summary, with no server. test_browser.py sees them drawn."""

import asyncio
import cProfile
import logging
import pstats
import time
from fractions import Fraction

import comfy.samplers
import folder_paths
import nodes
import pytest
from aiohttp import ClientTimeout, web
from aiohttp.test_utils import TestClient, TestServer
from safetensors.torch import save_file
from support.models import empty, text
from support.running import long_video, sample, spied, windows

from diffvf.engine.ui import preview
from diffvf.engine.ui.countdown import Countdown
from diffvf.engine.ui.dry_plan import plan_for
from diffvf.engine.ui.dry_run import DryRun
from diffvf.engine.ui.graph import Graph as Workflow
from diffvf.engine.ui.preview import previews
from lab.client import Graph
from lab.footage import Footage
from lab.host import run
from lab.toy.models import HILLS


@pytest.fixture(autouse=True)
def _stock_nodes():
    run("PrimitiveInt", value=0)  # loads them


def workflow(file="wan.safetensors", length=61, **long):
    """Nodes 1 to 5: the loader, Long Video, the latent, the prompt and the sampler."""
    graph = Graph()
    loaded = graph.add("UNETLoader", unet_name=file, weight_dtype="default")
    settings = {"preset": "paper", "window_frames": 17, **long}
    graph.add(
        "KSampler",
        model=graph.add("DiffVFLongVideo", model=loaded, **settings),
        latent_image=graph.add("EmptyHunyuanLatentVideo", length=length),
        positive=graph.add("CLIPTextEncode", text="a dog"),
        **{"steps": 6, "sampler_name": "euler", "scheduler": "simple", "denoise": 1.0},
    )
    return graph


def only(graph):
    (view,) = previews(graph)
    return view


def summaries(caplog):
    return [record.message for record in caplog.records if record.name == "Diff-VF"]


def test_the_log_gets_one_line_that_counts_the_calls_made(wan, caplog):
    caplog.set_level(logging.INFO)
    model, calls = spied(long_video(wan, "paper"))
    sample(model, empty(16), steps=6)
    (line,) = summaries(caplog)
    ratio = sum(len(call.slots) for call in calls) / (6 * 21)
    assert line == (
        "Diff-VF: 61 frames (3.8 s) in 7 windows of 17 and 4 dilated clips; "
        f"{len(calls)} model calls in 6 steps, {ratio:.1f}x one clip of 81 frames."
    )


def test_a_video_that_fits_one_window_says_so(wan, caplog):
    caplog.set_level(logging.INFO)
    sample(long_video(wan, window_frames=0), empty(21), steps=1)
    assert summaries(caplog) == [
        "Diff-VF: 81 frames (5.1 s) in one window; 1 model call in 1 step, 1.0x one clip of 81 "
        "frames."
    ]


def test_the_count_is_a_bound_when_steps_may_be_skipped(wan, caplog):
    caplog.set_level(logging.INFO)
    sample(windows(wan, reuse=0.1), empty(9))
    assert "; up to " in summaries(caplog)[0]


@pytest.mark.parametrize("preset", ["paper", "balanced", "windows"])
@pytest.mark.parametrize("loop", [False, True])
def test_the_preview_lists_the_calls_that_a_run_makes(wan, preset, loop):
    model, calls = spied(long_video(wan, preset, loop=loop))
    sample(model, empty(16), steps=6)
    plan = only(workflow(preset=preset, loop=loop))["plan"]
    calls = [call for call in calls if tuple(call.slots) not in plan["references"]]
    sigmas = sorted({call.sigma for call in calls}, reverse=True)
    assert plan["calls"] == [sum(call.sigma == sigma for call in calls) for sigma in sigmas]
    drawn = {window["latents"] for window in plan["windows"] + plan["denser"]} | set(plan["clips"])
    assert drawn == {tuple(call.slots) for call in calls}
    for step, sigma in enumerate(sigmas):
        made = [tuple(call.slots) for call in calls if call.sigma == sigma]
        row = plan["denser" if step in plan["denser_steps"] else "windows"]
        assert made[: len(row)] == [window["latents"] for window in row]
    curves = {"paper": ["fusion"], "balanced": ["reference"], "windows": []}
    assert list(plan["curves"]) == curves[preset]


def test_the_chart_draws_two_bands_and_the_reference_clip():
    plan = only(workflow(length=321, preset="balanced", window_frames=81))["plan"]
    assert plan["video"] == "321 frames (20.1 s) in 1 pass, with 1 reference clip"
    assert plan["references"] == [tuple(range(9))]
    assert len(plan["attention"]) == 3
    for row in plan["attention"]:
        assert set(row["query"]) < set(row["narrow"]) < set(row["wide"])
        assert len(row["wide"]) <= 21


def test_under_model_sparse_attention_the_chart_shows_windows_and_says_why():
    graph = workflow(length=321, preset="balanced", window_frames=81)
    graph["5"]["inputs"]["model"] = ["9", 0]
    graph["9"] = {"class_type": "BlockSparseAttention", "inputs": {"model": ["2", 0]}}
    plan = only(graph)["plan"]
    assert "windows" in plan["video"] and "Model Sparse Attention" in str(plan["notes"])


@pytest.mark.parametrize(
    ("sigmas", "windows", "denser_steps"),
    [("1, 0.9, 0.8, 0.5, 0", "6 or 7", [1, 2]), ("1, 0.5, 0", "6", []), ("0.9, 0.8, 0", "7", [])],
)
def test_only_windows_that_some_step_runs_are_shown(sigmas, windows, denser_steps):
    graph = workflow(length=261, preset="windows", window_frames=81)
    overlaps = {"window_frames": 0, "overlap_frames": -1, "extra_overlap_frames": 8}
    denser = graph.add("DiffVFWeightedWindowSampler", model=["2", 0], **overlaps)
    graph["5"]["inputs"]["model"] = graph.add(
        "DiffVFLocalGlobalFuse", model=denser, strength=0.5, decay=6.0
    )
    graph["5"]["inputs"]["sigmas"] = graph.add("ManualSigmas", sigmas=sigmas)
    plan = only(graph)["plan"]
    assert plan["video"].endswith(f" in {windows} windows of 81 and 4 dilated clips")
    assert " or ".join(str(len(row)) for row in (plan["windows"], plan["denser"]) if row) == windows
    assert plan["denser_steps"] == denser_steps


FILES = {
    "wan2.1_t2v_1.3B_fp16": "Wan",
    "Wan2.2-T2V-A14B-HighNoise-Q5_K_M": "Wan",
    "wan2.2_ti2v_5B_fp16": "Wan 2.2 5B",
    "wan2.1_vace_14B_fp16": "Wan VACE",
    "Wan2_2-Animate-14B": "Wan Animate",
    "humo_17B": "Wan HuMo",
    "hunyuan_video_t2v_720p_bf16": "HunyuanVideo",
    "hunyuanvideo1.5_720p_t2v": "HunyuanVideo 1.5",
    "ltx-video-2b-v0.9": "LTX-Video",
    "ltx-2b": "LTX-Video",
    "ltx-2-19b-dev": "LTX-2",
    "mochi_preview": "Mochi",
    "kandinsky5lite_t2v": "Kandinsky 5",
    "minimax_h3_fl2va_pruned": "MiniMax H3",
    "CogVideoX-5b": "CogVideoX",
    "svd_xt": "SVD",
}


@pytest.mark.parametrize(("file", "family"), FILES.items())
def test_a_missing_file_is_known_by_its_name_and_said_to_be(file, family):
    view = only(workflow(file, window_frames=0))
    assert view["assumed"] == family and view["plan"]["memory"] == ""


def test_a_file_is_known_by_its_header_whatever_its_name(monkeypatch):
    folders = [str(HILLS.file.parent)], {".safetensors"}
    monkeypatch.setitem(folder_paths.folder_names_and_paths, "diffusion_models", folders)
    graph = workflow(HILLS.file.name)
    graph["3"]["inputs"] |= {"width": 832, "height": 480}
    view = only(graph)
    assert "assumed" not in view and view["plan"]["video"].startswith("61 frames (3.8 s)")
    assert "GB on the device" in view["plan"]["memory"]


def test_what_cannot_be_known_is_not_shown():
    assert "cannot tell the model" in only(workflow("my_finetune"))["message"]
    graph = workflow()
    graph["5"]["inputs"]["steps"] = graph.add("SomeMaths")
    assert only(graph)["plan"]["cost"] == ""
    graph["3"]["inputs"]["length"] = graph.add("SomeMaths")
    assert "cannot tell the length" in only(graph)["message"]
    del graph["5"]
    assert "until a sampler" in only(graph)["message"]


def test_values_are_read_through_primitives_switches_and_math():
    graph = workflow()
    seconds = graph.add("PrimitiveInt", value=60)
    frames = graph.add("ComfyMathExpression", expression="a * 16 + 1", **{"values.a": seconds})
    switch = graph.add("ComfySwitchNode", switch=True, on_false=seconds, on_true=[frames[0], 1])
    graph["3"]["inputs"]["length"] = switch
    assert only(graph)["plan"]["video"].startswith("961 frames (60.1 s)")


def test_seconds_are_those_of_the_saved_video():
    graph = workflow(length=121)
    graph.add("CreateVideo", images=graph.add("VAEDecode", samples=["5", 0]), fps=24.0)
    assert only(graph)["plan"]["video"].startswith("121 frames (5.0 s)")


def test_seconds_are_those_of_an_uploaded_file(from_a_file):
    assert only(from_a_file)["plan"]["video"].startswith("150 frames (5.0 s)")


def with_second_sampler(graph, model):
    inputs = {**graph["5"]["inputs"], "model": model, "latent_image": ["5", 0], "steps": 2}
    graph.add("KSampler", **inputs)
    return graph


def test_each_sampler_on_a_model_has_its_own_cost():
    views = previews(with_second_sampler(workflow(), ["2", 0]))
    assert [(view["nodes"], len(view["plan"]["calls"])) for view in views] == [
        (["2"], 6),
        (["2"], 2),
    ]


def test_an_expert_without_the_node_is_named():
    (note,) = only(with_second_sampler(workflow(), ["1", 0]))["plan"]["notes"]
    assert note.startswith("KSampler #6 has no Diff-VF node")


@pytest.mark.parametrize("before", [True, False])
def test_context_windows_on_the_same_model_is_an_error(before):
    graph = workflow()
    settings = {"context_length": 17, "context_overlap": 4, "context_schedule": "standard_static"}
    settings |= {"context_stride": 1, "closed_loop": False, "fuse_method": "pyramid"}
    user, source = ("2", "1") if before else ("5", "2")
    graph[user]["inputs"]["model"] = graph.add(
        "WanContextWindowsManual", model=[source, 0], freenoise=False, **settings
    )
    assert "Context Windows" in only(graph)["error"]


def test_the_chart_shows_how_a_shot_list_was_read():
    graph = workflow(length=161, preset="balanced")
    pasted = "15s marsh film\nShot 1: a heron\nwades\nShot 2: a frog\nAudio: wind"
    widgets = {"timeline": pasted, "fps": 0.0, "fade_seconds": 0.5}
    graph["5"]["inputs"]["positive"] = graph.add("DiffVFPromptTimeline", **widgets)
    plan = only(graph)["plan"]
    assert [(span["start"], span["cut"], span["text"]) for span in plan["prompts"]] == [
        (0, False, "a heron wades (in every prompt: 15s marsh film Audio: wind)"),
        (21, True, "a frog (in every prompt: 15s marsh film Audio: wind)"),
    ]
    assert "The shots have no times, so they share the video's length evenly." in plan["notes"]


@pytest.mark.parametrize(
    ("file", "prompt", "notes"),
    [
        ("ltx-2-19b", 'She says "we should go home now".', ["say the prompt's line"]),
        ("wan", 'She says "we should go home now".', []),
        ("wan", "Shot 1: a fox. Shot 2: a hen.", ["replay the prompt's shots"]),
        ("ltx-2-19b", "a fox", []),
    ],
)
def test_an_untimed_line_or_shot_list_points_to_the_timeline(file, prompt, notes):
    graph = workflow(file, length=161, preset="balanced", window_frames=33)
    graph["4"]["inputs"]["text"] = prompt
    found = only(graph)["plan"]["notes"]
    assert len(found) == len(notes)
    assert all(
        own in note and "Prompt Timeline" in note for own, note in zip(notes, found, strict=True)
    )


def test_keyframes_are_marked_and_a_rate_that_differs_from_the_saved_one_is_noted():
    graph = workflow("wan2.1_i2v", length=161, preset="balanced")
    inputs = {"positive": ["4", 0], "latent": ["3", 0], "seconds": 5.0}
    keyframe, _ = graph.add("DiffVFKeyframe", **inputs)
    graph["5"]["inputs"] |= {"positive": [keyframe, 0], "latent_image": [keyframe, 2]}
    plan = only(graph)["plan"]
    assert list(plan["keyframes"]) == [80] and not plan["notes"]
    graph.add("DiffVFDecodeVideo", samples=["5", 0], fps=24.0)
    assert "saved at 24" in only(graph)["plan"]["notes"][0]


def test_spans_are_labelled_with_their_prompts():
    graph = workflow()
    spans = [
        graph.add(
            "DiffVFPromptSpan",
            conditioning=graph.add("CLIPTextEncode", text=text),
            **{"start_seconds": start, "end_seconds": end, "fps": 8.0, "fade_seconds": 0.5},
        )
        for text, start, end in (("sits", 0.0, 4.0), ("runs", 4.0, 0.0))
    ]
    both = graph.add("ConditioningCombine", conditioning_1=spans[0], conditioning_2=spans[1])
    graph["5"]["inputs"]["positive"] = both
    plan = only(graph)["plan"]
    assert [(span["start"], span["text"]) for span in plan["prompts"]] == [(0, "sits"), (9, "runs")]
    assert {"seconds": 4, "frame": 32} in plan["ticks"]


@pytest.mark.parametrize(
    ("changes", "node", "message"),
    [
        ({"window_frames": 2}, "#2", "window_frames is 2"),
        ({"length": 10**9 + 1}, "#3, length", "limit is 20000"),
    ],
)
def test_a_bad_setting_shows_the_runs_error_and_the_node_to_change(changes, node, message):
    error = only(workflow(**changes))["error"]
    assert node in error and message in error


def with_keyframes(graph, *times):
    """They are nodes 6, 7 and so on."""
    for seconds in times:
        sampler = graph["5"]["inputs"]
        inputs = {"positive": sampler["positive"], "latent": sampler["latent_image"]}
        keyframe, _ = graph.add("DiffVFKeyframe", **inputs, seconds=seconds)
        sampler |= {"positive": [keyframe, 0], "latent_image": [keyframe, 2]}
    return graph


def with_timeline(graph, timeline):
    widgets = {"timeline": timeline, "fps": 0.0, "fade_seconds": 0.5}
    graph["5"]["inputs"]["positive"] = graph.add("DiffVFPromptTimeline", **widgets)
    return graph


@pytest.mark.parametrize(
    ("times", "node"), [((0.0, 30.0, 3.0), 7), ((30.0, 1.0), 6), ((2.0, 2.05, 0.0), 7)]
)
def test_the_keyframe_that_is_at_fault_is_named(times, node):
    error = only(with_keyframes(workflow("wan2.1_i2v"), *times))["error"]
    assert error.startswith(f"DiffVFKeyframe #{node}, seconds: ")


@pytest.mark.parametrize(
    ("timeline", "message"),
    [
        ("0-1s: a\n\n1-2s: b\n3-4s: c", "Line 3: No positive prompt covers 2.06 s to 3.06 s"),
        ("a title\n1s: a\n2s: b", "Line 2: No positive prompt covers 0.00 s"),
        ("0s: a\n1-2s: b", "Line 2: No positive prompt covers 2.06 s to 3.81 s"),
        ("0s: a\n9s: b\n12s: c", "Line 2: A prompt starts at 9 s"),
    ],
)
def test_a_fault_in_a_timeline_names_its_node_and_line(timeline, message):
    error = only(with_timeline(workflow(), timeline))["error"]
    assert error.startswith(f"DiffVFPromptTimeline #6, timeline: {message}")


def test_of_two_nodes_with_an_input_the_one_that_holds_the_value_is_named():
    graph = workflow()
    windows = {"window_frames": graph.add("PrimitiveInt", value=2), "overlap_frames": -1}
    graph["2"]["inputs"]["model"] = graph.add(
        "DiffVFWeightedWindowSampler", model=["1", 0], **windows
    )
    assert only(graph)["error"].startswith("DiffVFWeightedWindowSampler #7, window_frames: ")


@pytest.fixture
def from_a_file(tmp_path, monkeypatch):
    """150 frames at 30 fps, which the VAE pads to 153. Node 7 encodes them."""
    monkeypatch.setattr(folder_paths, "input_directory", str(tmp_path))
    Footage(150, 32, 32, rate=Fraction(30)).write(tmp_path / "phone.mp4")
    graph = workflow()
    loaded = graph.add("LoadVideo", file="phone.mp4")
    graph["5"]["inputs"]["latent_image"] = graph.add("DiffVFEncodeVideo", video=loaded)
    return graph


def keeping(graph, keep="0s-end", length_frames=0):
    sampler = graph["5"]["inputs"]
    widgets = {"keep": keep, "fps": 0.0, "length_frames": length_frames}
    sampler["latent_image"] = graph.add(
        "DiffVFKeepRanges", model=["1", 0], latent=sampler["latent_image"], **widgets
    )
    return graph


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda graph: with_keyframes(graph, 9.0), "ends at 5.00 s (150 frames"),
        (lambda graph: with_timeline(graph, "0s: a\n9s: b"), "ends at 5.00 s (150 frames"),
        (lambda graph: with_timeline(graph, "0-2s: a"), "to 5.00 s"),
        (lambda graph: with_keyframes(keeping(graph, length_frames=210), 9.0), "ends at 7.00 s"),
        (keeping, "All 150 frames"),
    ],
)
def test_errors_count_a_files_frames_without_padding(from_a_file, change, message):
    assert message in only(change(from_a_file))["error"]


def test_the_chart_says_when_a_file_is_resampled(from_a_file):
    from_a_file.add("DiffVFDecodeVideo", samples=["5", 0], fps=30.0, frames=210)
    plan = only(keeping(from_a_file, length_frames=210))["plan"]
    assert len(plan["notes"]) == 1
    assert plan["video"].startswith("210 frames (7.0 s)")
    assert plan["edges"][-1] in range(210, 220)
    assert "model's 16 fps, and saved as 210 frames at 30 fps" in plan["notes"][0]


def test_the_length_is_the_one_that_decode_saves():
    graph = workflow()
    decoder, _ = graph.add("DiffVFDecodeVideo", samples=["5", 0], frames=48)
    assert only(graph)["plan"]["video"].startswith("48 frames (3.0 s)")
    graph[decoder]["inputs"]["frames"] = 62
    assert "refuse to save 62 frames, since the video has 61" in only(graph)["plan"]["notes"][0]


def test_a_keyframe_is_drawn_at_its_own_second():
    plan = only(with_keyframes(workflow("wan2.1_i2v", length=161), 7.0))["plan"]
    assert [frame / plan["fps"] for frame in plan["keyframes"]] == [7.0]


def test_a_run_is_out_of_date_once_the_saved_rate_or_length_changes():
    graph = workflow()
    decoder, _ = graph.add("DiffVFDecodeVideo", samples=["5", 0], fps=0.0, frames=0, crf=16)
    seen = []
    for change in ({}, {"crf": 20}, {"fps": 24.0}, {"frames": 48}):
        graph[decoder]["inputs"] |= change
        seen.append(only(graph)["wording"])
    assert seen[0] == seen[1] and len(set(seen)) == 3


@pytest.mark.parametrize("name", comfy.samplers.SAMPLER_NAMES)
def test_the_preview_counts_the_calls_of_every_sampler(wan, name):
    model, calls = spied(long_video(wan, "windows"), lambda call: 0.5 * call.x)
    sample(model, empty(6), steps=4, sampler_name=name)
    graph = workflow(length=21, preset="windows")
    graph["5"]["inputs"] |= {"steps": 4, "sampler_name": name}
    cost = only(graph)["plan"]["cost"]
    assert cost.startswith("at least 8" if name == "dpm_adaptive" else f"{len(calls)} model calls")


def test_the_time_left_falls_evenly_under_a_second_order_sampler(monkeypatch):
    """Each call takes a second."""
    graph = workflow(preset="windows")
    graph["5"]["inputs"]["sampler_name"] = "heun"
    plan, _ = plan_for(DryRun(Workflow(graph), "5"))
    monkeypatch.setattr(time, "monotonic", lambda: len(left) + started)
    left, started = [], 0
    countdown, started = Countdown(plan), 1
    for level in [plan.levels[n // 2] for n in range(1, 12)]:
        step = plan.step(level)
        for position in range(len(step.calls)):
            left.append(countdown.seconds_left(step, position, None))
    assert left == list(reversed(range(len(left))))


def test_a_sampler_that_diff_vf_cannot_look_into_makes_at_least_one_call_a_step():
    graph = workflow()
    del graph["5"]["inputs"]["sampler_name"]
    graph["5"]["inputs"] |= {
        "sigmas": graph.add("ManualSigmas", sigmas="1, 0.5, 0"),
        "sampler": graph.add("SomeSampler"),
    }
    assert only(graph)["plan"]["cost"].startswith("at least ")


def guided(graph, length, mode="layout"):
    source = graph.add("EmptyHunyuanLatentVideo", length=length)
    graph["5"]["inputs"]["model"] = graph.add(
        "DiffVFSkipResidualGuidance",
        model=["2", 0],
        source=source,
        strength=1.0,
        decay=3.0,
        mode=mode,
    )
    return graph


def test_what_sampling_refuses_has_no_plan(wan, tmp_path, monkeypatch):
    assert "12 frames shorter" in only(guided(workflow(), 49))["error"]
    graph = guided(workflow(), 61, "paper")
    assert "plan" in only(graph)
    graph["5"]["inputs"]["sampler_name"] = "uni_pc"
    assert "uni_pc could lose" in only(graph)["error"]
    save_file(wan.model.diffusion_model.state_dict(), tmp_path / "text.safetensors")
    folders = [str(tmp_path)], {".safetensors"}
    monkeypatch.setitem(folder_paths.folder_names_and_paths, "diffusion_models", folders)
    assert "takes no pictures" in only(with_keyframes(workflow("text.safetensors"), 0.0))["error"]


def with_shared_sums(graph, count):
    """Each Math Expression reads the one before it twice."""
    value = graph.add("PrimitiveInt", value=61)
    for _ in range(count):
        operands = {"values.a": value, "values.b": value}
        value = [graph.add("ComfyMathExpression", expression="(a + b) / 2", **operands)[0], 1]
    graph["3"]["inputs"]["length"] = value
    return graph


def test_a_shared_input_is_computed_once():
    assert only(with_shared_sums(workflow(), 60))["plan"]["video"].startswith("61 frames")


def test_a_preview_stops_when_its_time_is_up_or_its_client_has_gone(monkeypatch):
    assert "would take over" in previews(workflow(), is_gone=lambda: True)[0]["message"]
    monkeypatch.setattr(preview, "MOST_SECONDS", 0)
    assert "would take over" in only(workflow())["message"]


def test_the_route_notices_that_its_client_has_gone(monkeypatch):
    answers = []

    def outlast_the_client(prompt, is_gone):
        answers.append(is_gone())
        time.sleep(1.5)
        answers.append(is_gone())

    async def ask_and_leave():
        app = web.Application()
        app.router.add_post("/", preview._respond)
        async with TestClient(TestServer(app)) as client:
            with pytest.raises(TimeoutError):
                await client.post("/", json={}, timeout=ClientTimeout(0.7))
            await asyncio.sleep(1.5)

    monkeypatch.setattr(preview, "previews", outlast_the_client)
    asyncio.run(ask_and_leave())
    assert answers == [False, True]


def test_a_linked_value_past_its_limit_is_refused_before_any_memory_is_taken(wan):
    message = "length_frames is 100000000. Set it from 0 to 20000."
    graph = workflow()
    assert (
        message in only(keeping(graph, "0s-end", graph.add("PrimitiveInt", value=10**8)))["error"]
    )
    with pytest.raises(ValueError, match=message):
        run("DiffVFKeepRanges", model=wan, latent=empty(9), length_frames=10**8)
    with pytest.raises(ValueError, match=r"strength is -2\.0\. Set it from 0 to 1"):
        run("DiffVFLocalGlobalFuse", model=wan, strength=-2.0)


def test_a_preview_leaves_out_what_would_be_too_large_to_compute():
    graph = workflow()
    graph["5"]["inputs"]["steps"] = graph.add("PrimitiveInt", value=10**9)
    assert only(graph)["plan"]["cost"] == ""
    for _ in range(40):
        both = dict.fromkeys(("conditioning_1", "conditioning_2"), graph["5"]["inputs"]["positive"])
        graph["5"]["inputs"]["positive"] = graph.add("ConditioningCombine", **both)
    assert "so many prompts" in only(graph)["message"]


def test_a_cycle_ends():
    graph = workflow()
    graph["2"]["inputs"]["model"] = ["2", 0]
    assert "2" in only(graph)["nodes"]


@pytest.mark.parametrize(
    "kind", ["ConditioningCombineAndSave", "LTXVConditioningWriter", "DiffVFPromptLogger"]
)
def test_the_preview_runs_no_node_of_another_pack(kind, monkeypatch):
    ran = []

    class Writer:
        FUNCTION, INPUT_TYPES = "write", staticmethod(lambda: {"required": {}})

        def write(self):
            ran.append(kind)

    monkeypatch.setitem(nodes.NODE_CLASS_MAPPINGS, kind, Writer)
    graph = workflow()
    graph["5"]["inputs"]["positive"] = graph.add(kind, conditioning=["4", 0])
    view = only(graph)
    assert not ran and "plan" in view


@pytest.mark.parametrize("preset", ["balanced", "windows", "paper"])
def test_planning_and_progress_are_linear_in_the_length_and_the_prompts(wan, preset):
    """Counted in Python calls, at a 5-frame window and a prompt a second."""

    def python_calls(latents):
        spans = [
            run(
                "DiffVFPromptSpan",
                conditioning=text(),
                start_seconds=n,
                end_seconds=n + 1.0,
                cut=n % 9 == 8,
            )[0]
            for n in range(latents // 4)
        ]
        model, _ = spied(long_video(wan, preset, window_frames=5), lambda call: call.x)
        with cProfile.Profile() as profile:
            sample(model, empty(latents, size=2), spans, steps=1)
        return pstats.Stats(profile).total_calls

    assert python_calls(1200) < 11 * python_calls(120)
