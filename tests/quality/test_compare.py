"""`dev.py compare`: its scores on videos with known faults, and the command on a real server."""

import json
import socket
from dataclasses import replace

import numpy as np
import pytest
import torch

from diffvf.engine.models import names
from lab import server
from lab.client import Graph
from lab.compare import comparison as compare
from lab.compare import video_files
from lab.compare.video_scores import Scorer
from lab.compare.workflow import UsageError, Workflow
from lab.context_windows import rival_node
from lab.toy import codec, hills
from lab.toy import shapes as world
from lab.toy.models import SHAPES

FRAMES = 41
VARIANTS = ["balanced", "fast", "paper", "windows", "context-windows"]


@pytest.fixture(scope="module")
def scores():
    scenes = world.random_scenes(2, 97, torch.Generator().manual_seed(0))
    true, other = (codec.to_pixels(world.render(scenes)) * 255).round().byte().numpy()
    gain = np.random.default_rng(0).uniform(0.85, 1, (97, 1, 1, 1))
    videos = {
        "true": true,
        "frozen": true[[0] * 97],
        "looped": true[24 - abs(np.arange(97) % 48 - 24)],  # back and forth, so with no jump
        "cut": np.concatenate([true[:48], other[48:]]),
        "flickering": (true * gain).astype(np.uint8),
    }
    scorer = Scorer()
    return {name: scorer(video) for name, video in videos.items()}


def test_consistency_falls_when_the_scene_changes(scores):
    assert scores["frozen"].consistency == pytest.approx(1, abs=1e-4)
    assert scores["cut"].consistency < scores["true"].consistency - 0.05
    assert scores["flickering"].consistency > scores["true"].consistency - 0.02


def test_identity_sees_a_swapped_subject_in_an_unchanged_scene():
    scenes = hills.in_daylight(hills.random_scenes(1, 97, torch.Generator().manual_seed(0)))
    plain = replace(scenes, pattern=torch.zeros_like(scenes.pattern))
    true, other = (
        (codec.to_pixels(hills.render(own))[0] * 255).round().byte().numpy()
        for own in (scenes, plain)
    )
    scorer = Scorer()
    swapped = scorer(np.concatenate([true[:24], other[24:]]))
    assert scorer(true[[0] * 9]).identity == pytest.approx(1, abs=1e-4)
    assert swapped.identity < scorer(true).identity - 0.03


def test_flicker_rises_only_with_flicker(scores):
    others = [scores[name].flicker for name in ("true", "frozen", "looped", "cut")]
    assert scores["flickering"].flicker > 2 * max(others)


def test_motion_ignores_flicker_and_exposes_a_frozen_video(scores):
    assert scores["frozen"].motion < 0.02 * scores["true"].motion
    assert scores["flickering"].motion == pytest.approx(scores["true"].motion, rel=0.1)


def test_a_pan_has_its_true_speed_and_no_flicker():
    coarse = torch.rand(1, 3, 16, 32, generator=torch.Generator().manual_seed(0))
    smooth = torch.nn.functional.interpolate(coarse, scale_factor=4, mode="bilinear")
    ground = (smooth[0].movedim(0, -1) * 255).byte().numpy()
    pan = Scorer()([ground[:, 2 * i : 2 * i + 100] for i in range(4)])
    assert pan.motion == pytest.approx(2, rel=0.1)
    assert pan.flicker < 0.1 * np.abs(ground[:, 2:] - ground[:, :-2].astype(int)).mean()


def test_seams_find_a_cut(scores):
    assert scores["cut"].seams > 3 * scores["flickering"].seams
    assert max(scores[name].seams for name in ("true", "frozen", "looped")) < 1.5


def test_repetition_finds_a_loop(scores):
    assert scores["looped"].repetition > 0.9
    assert max(scores[name].repetition for name in ("true", "frozen", "cut", "flickering")) < 0.3


def two_experts(batch_size=1):
    """As for Wan 2.2, with a window that is wired in and an output that is not MP4."""
    graph = Graph()
    loaded = graph.add("UNETLoader", unet_name=SHAPES.file.name, weight_dtype="default")
    window = graph.add("PrimitiveInt", value=world.NATIVE_FRAMES)
    text = graph.add("CLIPTextEncode", clip=graph.add("LabTextEncoder"), text="a shape circles")
    size = {"width": 64, "height": 32, "length": FRAMES, "batch_size": batch_size}
    latent = graph.add("EmptyHunyuanLatentVideo", **size)
    for step, (noise, leftover) in enumerate([("enable", "enable"), ("disable", "disable")]):
        latent = graph.add(
            "KSamplerAdvanced",
            model=graph.add("DiffVFLongVideo", model=loaded, preset="paper", window_frames=window),
            **{"positive": text, "negative": text, "latent_image": latent, "noise_seed": 0},
            **{"steps": 2, "cfg": 1.0, "sampler_name": "euler", "scheduler": "simple"},
            **{"start_at_step": step, "end_at_step": step + 1},
            **{"add_noise": noise, "return_with_leftover_noise": leftover},
        )
    images = graph.add("VAEDecode", samples=latent, vae=graph.add("LabVAE"))
    graph.add("SaveWEBM", images=images, fps=16.0, filename_prefix="own", codec="vp9", crf=32)
    return graph


def saved(content, folder):
    path = folder / "workflow.json"
    path.write_text(json.dumps(content), encoding="utf-8")
    return path


def run(graph, url, folder, *options):
    """Returns the saved table's rows."""
    compare.main([str(saved(graph, folder)), "--url", url, "--out", str(folder), *options])
    lines = (folder / "results.md").read_text(encoding="utf-8").splitlines()
    names, _, *rows = (
        [cell.strip() for cell in line.split("|")] for line in lines if line.startswith("|")
    )
    return [dict(zip(names, row, strict=True)) for row in rows]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    base = tmp_path_factory.mktemp("comfyui")
    server.install(base)
    with server.serve(base) as client:
        yield client


def test_the_command_runs_every_variant_on_equal_terms(client, tmp_path, capsys):
    client.post("/history", {"clear": True})
    rows = run(two_experts(), client.url, tmp_path, "--seeds", "3", "4")

    expected = [(seed, variant) for seed in ("3", "4", "mean") for variant in VARIANTS]
    assert [(row["seed"], row["variant"]) for row in rows] == expected
    assert [row["note"] for row in rows] == [""] * len(rows)
    assert (
        len(
            {
                (r["flicker"], r["seams"])
                for r in rows
                if r["variant"] in ("paper", "context-windows")
            }
        )
        == 6
    )
    assert (tmp_path / "results.md").read_text(encoding="utf-8") in capsys.readouterr().out

    # The warm-up has the same seed and preset as one timed run, which must not reuse its result.
    _, *timed = client.get("/history").json().values()
    assert len(timed) == 10
    for entry, (seed, variant) in zip(timed, expected, strict=False):
        graph, cached = entry["prompt"][2], dict(entry["status"]["messages"])["execution_cached"]
        kinds = {graph[key]["class_type"] for key in cached["nodes"]}
        assert {"UNETLoader", "CLIPTextEncode"} <= kinds
        assert not kinds & {"KSamplerAdvanced", "VAEDecode"}
        samplers = [n["inputs"] for n in graph.values() if n["class_type"] == "KSamplerAdvanced"]
        patches = [graph[sampler["model"][0]]["inputs"] for sampler in samplers]
        assert [sampler["noise_seed"] for sampler in samplers] == [int(seed)] * 2
        assert [patch.get("preset", "context-windows") for patch in patches] == [variant] * 2
        assert {p.get("window_frames") or p["context_length"] for p in patches} == {33}

    grids = list(video_files.read(tmp_path / "seed-3-side-by-side.mp4", 1280))
    assert len(grids) == FRAMES
    *_, core = video_files.read(tmp_path / "seed-3-context-windows.mp4", 64)
    assert np.abs(grids[-1][-315::10, 5:640:10] - core.astype(int)).mean() < 4


def test_a_crash_in_the_rival_costs_only_its_own_rows(client, tmp_path):
    """Context Windows cannot sample a batch of two."""
    rows = run(two_experts(batch_size=2), client.url, tmp_path, "--seeds", "0", "1")
    failed = [row for row in rows if not row["seconds"]]
    assert [(row["seed"], row["variant"]) for row in failed] == [
        ("0", "context-windows"),
        ("1", "context-windows"),
    ]
    assert failed[0]["note"].startswith("FAILED: KSamplerAdvanced failed")
    assert len(rows) == 2 * 5 + 4
    assert (tmp_path / "seed-1-side-by-side.mp4").exists()


@pytest.mark.parametrize(
    ("family", "frames", "node_id", "length", "overlap", "axis"),
    [
        ("WAN21", 81, "WanContextWindowsManual", 81, 30, None),
        ("WAN22", 33, "WanContextWindowsManual", 33, 12, None),
        ("LTXAV", 121, "LTXVContextWindows", 121, 33, None),
        ("HunyuanVideo", 129, "ContextWindowsManual", 33, 8, 2),
        ("BaseModel", 16, "ContextWindowsManual", 16, 4, 0),
    ],
)
def test_context_windows_gets_its_node_for_the_family(
    client, family, frames, node_id, length, overlap, axis
):
    name, inputs = rival_node(client, compare.families()[family], frames)
    sizes = inputs["context_length"], inputs["context_overlap"]
    assert (name, *sizes, inputs.get("dim")) == (node_id, length, overlap, axis)


def test_minimax_h3_gets_the_general_node_only_where_comfyui_lacks_its_own(client):
    name, inputs = rival_node(client, compare.families()["MiniMaxH3"], 124, loop=True)
    found = name, inputs["context_length"], inputs["context_overlap"], inputs.get("closed_loop")
    if "MiniMaxH3ContextWindows" in client.get("/object_info").json():
        assert found == ("MiniMaxH3ContextWindows", 124, 39, None)
    else:
        assert found == ("ContextWindowsManual", 37, 9, True)


def test_the_preview_knows_every_context_windows_node_of_the_host(client):
    stock = {name for name in client.get("/object_info").json() if "ContextWindows" in name}
    assert stock and stock <= set(names.CONTEXT_WINDOWS)


def test_missing_nodes_are_named(client, tmp_path):
    stock = {name for name in client.get("/object_info").json() if not name.startswith("DiffVF")}
    with pytest.raises(UsageError, match="does not have Diff-VF"):
        Workflow(saved(two_experts(), tmp_path)).require_nodes(stock)
    with pytest.raises(SystemExit, match="lacks these nodes: OtherVAE"):
        run(renamed("LabVAE", "OtherVAE"), client.url, tmp_path)


def renamed(old, new):
    return json.loads(json.dumps(two_experts()).replace(old, new))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"nodes": [], "links": [], "version": 0.4}, r"Export \(API\)"),
        (renamed("DiffVFLongVideo", "ModelSamplingSD3"), "no Long Video"),
        (renamed("SaveWEBM", "PreviewImage"), "no video output"),
        (renamed("KSamplerAdvanced", "DiffVFLocalGlobalFuse"), "Bypass it"),
        (two_experts(), "No ComfyUI answers at"),
    ],
)
def test_mistakes_get_a_remedy(content, message, tmp_path):
    with socket.socket() as silent, pytest.raises(SystemExit, match=message):
        silent.bind(("127.0.0.1", 0))  # ours, and not listening
        run(content, f"http://127.0.0.1:{silent.getsockname()[1]}", tmp_path)
