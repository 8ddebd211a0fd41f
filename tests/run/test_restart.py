"""Save and Resume on a real server, which is killed in the middle of a run."""

import time

import pytest
import torch
from support import site

from lab import server
from lab.client import Graph, WorkflowError

pytestmark = pytest.mark.xdist_group("restart")
STEPS = 12


def workflow(resumable, file="wan", sampler="euler", preset="balanced", experts=1):
    graph = Graph()
    clip = graph.add("TinyCLIPLoader", file=file)
    conds = {
        name: graph.add("CLIPTextEncode", clip=clip, text=name) for name in ("positive", "negative")
    }
    empty = "EmptyMiniMaxH3LatentAV" if file == "h3" else "EmptyHunyuanLatentVideo"
    latent = graph.add(empty, width=32, height=32, length=107, batch_size=1)
    for expert in range(experts):
        model = graph.add("Stall", model=graph.add("TinyUNETLoader", file=file))
        model = graph.add("ModelSamplingSD3", model=model, shift=3.0 + expert) if expert else model
        model = graph.add("DiffVFLongVideo", model=model, preset=preset, window_frames=39)
        latent = graph.add(
            "KSamplerAdvanced",
            model=graph.add("DiffVFResume", model=model) if resumable else model,
            **{"latent_image": latent, "noise_seed": 1, "cfg": 1.0, **conds},
            **{"steps": STEPS, "sampler_name": sampler, "scheduler": "simple"},
            add_noise="disable" if expert else "enable",
            start_at_step=3 * expert,
            end_at_step=3 if expert + 1 < experts else STEPS,
            return_with_leftover_noise="enable" if expert + 1 < experts else "disable",
        )
    graph.add("KeepLatent", samples=latent)
    return graph


CASES = {
    "multistep": {"sampler": "dpmpp_2m"},
    "stochastic": {"sampler": "euler_ancestral"},
    "fast": {"preset": "fast"},
    "two experts": {"experts": 2},
    "sound": {"file": "h3", "sampler": "res_multistep"},
}


def test_a_killed_server_goes_on_to_the_same_video(tmp_path):
    site.build(tmp_path)
    (output := tmp_path / "output").mkdir()
    record, stall = output / "passes", output / "stall at"

    def finished(client, graph):
        """The latent, and the passes that it took."""
        record.write_text("")
        client.run(graph)
        return torch.load(output / "latent.pt"), len(record.read_text())

    def stall_in_the_middle(client, case):
        whole, passes = finished(client, workflow(False, **case))
        record.write_text("")
        stall.write_text(str(done := 5 * passes // 6))
        client.queue(workflow(True, **case))
        deadline = time.monotonic() + 60
        while len(record.read_text()) < done:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return whole, passes, done

    killed = None
    for name in [*CASES, None]:
        stall.unlink(missing_ok=True)
        with server.serve(tmp_path) as client:  # which ends with a kill
            if killed:
                before, whole, passes, done = killed
                latent, more = finished(client, workflow(True, **CASES[before]))
                assert all(map(torch.equal, latent, whole, strict=True)), before
                assert 0 < more <= passes - done + 2 * passes / STEPS < passes, before
            if name:
                killed = name, *stall_in_the_middle(client, CASES[name])


def test_a_run_is_named_by_its_workflow_offered_and_forgotten_once_saved(tmp_path):
    site.build(tmp_path)
    (output := tmp_path / "output").mkdir()
    runs, graph = tmp_path / "user/__diffvf/resume", workflow(True, preset="windows")
    inputs = {node["class_type"]: node["inputs"] for node in graph.values()}
    sampler, resume = inputs["KSamplerAdvanced"], inputs["DiffVFResume"]
    resume["model"] = patch = graph.add("ScaleLongCalls", model=resume["model"], factor=1.0)
    (obstacle := output / "latent.pt").mkdir()  # so that saving fails

    def passes_until_saving_fails():
        (output / "passes").write_text("")
        with pytest.raises(WorkflowError, match="KeepLatent failed"):
            client.run(graph)
        return len((output / "passes").read_text())

    with server.serve(tmp_path) as client:
        whole = passes_until_saving_fails()
        resume["max_gigabytes"] = 40
        assert whole and passes_until_saving_fails() == 0
        graph[patch[0]]["inputs"]["factor"] = 0.9
        assert passes_until_saving_fails() == whole

        earlier = set(runs.iterdir())
        assert not any("interrupted run" in line for _, line in client.log())
        sampler["noise_seed"] = 2
        assert passes_until_saving_fails() == whole
        assert any("interrupted run with the seed 1." in line for _, line in client.log())

        obstacle.rmdir()
        assert inputs["KeepLatent"]["samples"][0] in client.run(graph).cached
        deadline = time.monotonic() + 30
        while set(runs.iterdir()) != earlier:
            assert time.monotonic() < deadline
            time.sleep(0.1)
