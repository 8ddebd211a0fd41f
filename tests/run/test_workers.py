"""Workers on a real Ray cluster of two nodes, on loopback."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager

import comfy.model_management
import comfy.sd
import psutil
import pytest
import torch
from support.models import build, empty, named_in, random_latent, text
from support.running import advanced, long_video, passes, sample, spied, with_two_models
from support.scenes import SCENES, streams

from diffvf.engine.bands.stand_ins import standing_in
from diffvf.engine.run.executors import devices, pool, team
from diffvf.engine.run.workers import cluster as connection
from diffvf.engine.run.workers import crew, driver, halving, parcels, recipe
from lab import PACK, cluster, demo, server
from lab.host import run
from lab.toy.models import HILLS, SHAPES

pytestmark = pytest.mark.xdist_group("workers")
LATENTS = 12 * SHAPES.window
FAMILIES = ("vace", "hunyuan", "ltx-2 guides", "minimax")


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    base = tmp_path_factory.mktemp("worker")
    (models := base / "models/diffusion_models/in a folder").mkdir(parents=True)
    for toy in (HILLS, SHAPES):
        shutil.copy(toy.file, models)
    for name in FAMILIES:
        (models / f"{SCENES[name].model}.pt").write_text(SCENES[name].model)
    return base


@pytest.fixture(scope="module")
def machines(base):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", os.pathsep.join(map(str, (PACK / "tests", PACK))), os.pathsep)
        with cluster.head(base) as head, cluster.machine(base) as other:
            yield head, other


@pytest.fixture
def answers(machines, monkeypatch):
    """How many tasks the worker has answered. `answers.then` runs as each one starts.

    This machine holds its first task until the worker has replied, or it might do them all.
    """
    count, replied = Counter(), threading.Event()
    count.then, count.replied = lambda: None, replied
    start, answer = crew.WorkerLane.start, devices.DeviceLane._answer

    def arrived(future):
        count["failed" if future.exception() else "good"] += 1
        replied.set()

    def counted(lane, task):
        future = start(lane, task)
        future.add_done_callback(arrived)
        count.then()
        return future

    def held(lane, task):
        while not (replied.wait(0.05) or lane.stopped.is_set()):
            pass
        return answer(lane, task)

    monkeypatch.setattr(crew.WorkerLane, "start", counted)
    monkeypatch.setattr(devices.DeviceLane, "_answer", held)
    return count


def lab_model(toy=SHAPES):
    model = run("ModelSamplingSD3", model=comfy.sd.load_diffusion_model(str(toy.file)), shift=5.0)
    return long_video(model, window_frames=toy.frames)


def shared(model, **inputs):
    return run("DiffVFWorkers", model=model, **inputs)


def video(model, **inputs):
    return sample(model, empty(LATENTS, size=8), **inputs)


def assert_same(one, other):
    assert one.std() > 0.01
    torch.testing.assert_close(one, other, atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize("cfg", [1.0, 5.0])
def test_the_video_is_that_of_one_process(answers, cfg):
    model = lab_model()
    assert_same(video(shared(model), cfg=cfg), video(model, cfg=cfg))
    assert answers["good"]


@pytest.mark.parametrize("keep", [None, "0-2s, 8-9s"])
def test_a_worker_reads_the_reference_clip_and_kept_ranges_as_this_machine_does(
    answers, plans, monkeypatch, keep
):
    """Only the worker answers, in the reference clip's steps and in the video's."""
    model, latent = lab_model(), random_latent(LATENTS, size=8)
    latent = run("DiffVFKeepRanges", latent=latent, model=model, keep=keep) if keep else latent
    expected = sample(model, latent, steps=2, cfg=2.0)
    monkeypatch.setattr(team, "Pool", lambda lanes: pool.Pool(lanes[1:]))
    with passes(model) as here:
        assert_same(sample(shared(model), latent, steps=2, cfg=2.0), expected)
    assert plans[-1].band and plans[-1].references and bool(plans[-1].job.kept) == bool(keep)
    assert answers["good"] and not here


def test_a_layer_goes_by_name_while_a_pass_has_a_stand_in_for_it():
    model = lab_model()
    network, pack = model.model.diffusion_model, parcels.Packer(model)
    layer = network.patch_embedding
    with standing_in(network, {"patch_embedding": print}):
        parcel = pack(layer)
    assert parcels.unpacked(parcel, model) is layer


def test_a_worker_knows_the_samplers_schedule(answers):
    """Model Sparse Attention and others read it."""
    model = lab_model()

    def scaled(apply, call):
        steps = len(call["c"]["transformer_options"]["sample_sigmas"]) - 1
        return apply(call["input"], call["timestep"], **call["c"]) * (1 - 0.02 * steps)

    model.set_model_unet_function_wrapper(scaled)
    assert_same(video(shared(model)), video(model))
    assert answers["good"] and not answers["failed"]


@pytest.mark.parametrize("scale", [1.0, 0.9])
def test_half_precision_goes_over_the_link_with_no_loss(scale):
    """A patch that scales the velocity makes it finer, and then it goes whole."""
    model, x = build("wan", torch.bfloat16), random_latent(5)["samples"]
    sigma, prompt = torch.tensor([0.7]), text()[0][0]

    def predicted(x):
        with torch.inference_mode():
            return x.lerp(model.model.apply_model(x, sigma, c_crossattn=prompt), scale)

    (sent,) = halving.rounded([x], model)
    reply = halving.reply(predicted(sent.float()), sent, 0.7)
    assert sent.itemsize == 2 and reply.itemsize == (2 if scale == 1 else 4)
    arrived = halving.prediction(reply, x, sent.dtype, 0.7)
    torch.testing.assert_close(arrived, predicted(x), atol=2e-6, rtol=0)


def test_a_real_server_shares_a_video_and_forgets_its_saved_steps_once_it_is_saved(
    machines, tmp_path
):
    """There the pack's modules are named after its path."""
    server.install(tmp_path)
    graph = demo.Demo(seed=0)
    model = graph.add("DiffVFResume", model=graph.add("DiffVFWorkers", model=graph.long_video()))
    latent = graph.add("EmptyHunyuanLatentVideo", width=64, height=64, length=97, batch_size=1)
    decoder, _ = graph.sample(model, latent)
    sampler = graph[decoder]["inputs"]["samples"]
    graph[sampler[0]]["inputs"]["steps"] = 8
    save, _ = graph.add("SaveImage", images=[decoder, 0], filename_prefix="../outside")
    runs = tmp_path / "user/__diffvf/resume"
    with server.serve(tmp_path) as client:
        with pytest.raises(RuntimeError, match="SaveImage failed"):
            client.run(graph)
        (unsaved,) = runs.iterdir()
        graph[save]["inputs"]["filename_prefix"] = "inside"
        assert sampler[0] in client.run(graph).cached
        graph[sampler[0]]["inputs"]["steps"] = 1
        client.run(graph)
        assert not unsaved.exists()
    log = (tmp_path / "server.log").read_text("utf-8")
    assert re.search(r"calls answered: .*\d+ by the worker", log) and "goes on without" not in log


def test_a_guiders_second_model_runs_here(answers):
    def guided(model):
        return with_two_models(model, lab_model(HILLS), empty(LATENTS, size=8), [1.0, 0.0])

    assert_same(guided(shared(lab_model())), guided(lab_model()))
    assert answers["good"]


def test_a_worker_that_is_stuck_in_a_pass_is_left_out_of_the_next_run(answers, tmp_path, caplog):
    model, here = lab_model(), os.getpid()
    block, stuck = tmp_path / "block", tmp_path / "stuck"
    block.touch()

    def stick(apply, call):
        while os.getpid() != here and block.exists():
            stuck.touch()
            time.sleep(0.1)
        return apply(call["input"], call["timestep"], **call["c"])

    model.set_model_unet_function_wrapper(stick)

    def until_the_worker_is_stuck():
        deadline = time.monotonic() + 60
        while not stuck.exists() and time.monotonic() < deadline:
            time.sleep(0.1)

    answers.then = until_the_worker_is_stuck
    answers.replied.set()
    try:
        assert_same(video(shared(model)), video(shared(model)))
    finally:
        block.unlink()
        time.sleep(0.5)
    assert "still busy with an earlier run" in caplog.text


def test_two_experts_with_a_lora_and_a_patch_of_their_own(answers):
    key, generator = "diffusion_model.blocks.0.ffn.2", torch.Generator().manual_seed(0)
    high, low = lab_model(HILLS), lab_model()
    rows, columns = low.model.get_submodule(key).weight.shape
    up, down = (torch.randn(own, generator=generator) / 5 for own in ((rows, 2), (2, columns)))
    lora = {f"{key}.lora_up.weight": up, f"{key}.lora_down.weight": down}
    patched = comfy.sd.load_lora_for_models(low, None, lora, 1.0, 0.0)[0]
    patched.set_model_unet_function_wrapper(
        lambda apply, call: 0.9 * apply(call["input"], call["timestep"], **call["c"])
    )

    def both(first, second):
        return advanced(second, advanced(first, empty(LATENTS, size=8), 0, 1), 1, 4)["samples"]

    expected = both(high, patched)
    half = advanced(shared(high), empty(LATENTS, size=8), 0, 1)
    first = answers.pop("good")
    answers.replied.clear()
    assert_same(advanced(shared(patched), half, 1, 4)["samples"], expected)
    assert first and answers["good"] and (both(high, low) - expected).std() > 0.01


@pytest.mark.parametrize("name", FAMILIES)
def test_other_families(answers, base, name):
    scene = SCENES[name]
    (file,) = base.rglob(f"{scene.model}.pt")
    model = long_video(named_in(str(file)), window_frames=scene.frames(4))
    results = (
        scene.sample(own, 28, denoise=0.6) for own in (lambda _: shared(model), lambda _: model)
    )
    for one, other in zip(*map(streams, results), strict=True):
        assert_same(one, other)
    assert answers["good"]


def test_other_weights_a_missing_file_or_another_version_stop_the_run_first(
    answers, tmp_path, monkeypatch
):
    def refused(file, message):
        model, calls = spied(long_video(comfy.sd.load_diffusion_model(str(file))))
        with pytest.raises(ValueError, match=message):
            video(shared(model))
        assert not calls

    (changed := tmp_path / SHAPES.file.name).write_bytes(SHAPES.file.read_bytes()[:-4] + bytes(4))
    refused(changed, "Its lab_shapes.safetensors differs from yours")
    refused(changed.rename(tmp_path / "mine.safetensors"), "It has no mine.safetensors")
    monkeypatch.setattr(recipe, "versions", lambda: {"ComfyUI": "0.99"})
    refused(SHAPES.file, r"runs ComfyUI 0\.\d+\.\d+, and this machine 0.99")


def test_a_patch_that_cannot_be_reproduced_is_refused_by_name(answers, monkeypatch, tmp_path):
    (tmp_path / "their_pack.py").write_text("def attend(attention, *args, **kwargs): pass")
    monkeypatch.syspath_prepend(tmp_path)
    from their_pack import attend

    def with_option(key, value):
        model = lab_model()
        model.model_options["transformer_options"][key] = value
        return model

    for model, name in [
        (run("EasyCache", model=lab_model()), "EasyCache"),
        (with_option("their_lock", threading.Lock()), "transformer_options/their_lock"),
        (with_option("optimized_attention_override", attend), "a patch from their_pack"),
    ]:
        with passes(model) as made, pytest.raises(ValueError, match=f"cannot reproduce.*{name}"):
            video(shared(model))
        assert not made


def test_nothing_listens_beyond_loopback_and_a_wrong_token_is_refused(machines):
    processes = [own for machine in machines for own in machine.processes]
    addresses = [link.laddr.ip for own in processes for link in own.net_connections("tcp")]
    assert len(addresses) > 4
    assert all(ipaddress.ip_address(own.removeprefix("::ffff:")).is_loopback for own in addresses)
    # That process would report to Ray's makers, and look for cloud metadata.
    assert not any("dashboard.py" in " ".join(own.cmdline()) for own in processes)
    stranger = [sys.executable, "-m", "ray.scripts.scripts", "status"]
    variables = os.environ | connection.safe_environment("127.0.0.1") | {"RAY_AUTH_TOKEN": "guess"}
    refusal = subprocess.run(stranger, env=variables, capture_output=True, text=True, timeout=120)
    assert refusal.returncode and "Authentication" in refusal.stderr


def test_a_head_whose_address_is_taken_says_so(machines):
    command = [
        sys.executable,
        PACK / "worker.py",
        "--head",
        "--comfyui",
        os.environ["COMFYUI_PATH"],
    ]
    second = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert second.returncode and "cannot listen at RAY_ADDRESS" in second.stderr


DYNAMIC_WORKER = """
import runpy, sys
import comfy_aimdo.control

comfy_aimdo.control.init_devices = lambda devices: True  # as if it had found a GPU
worker = runpy.run_path(sys.argv[1])["Worker"](sys.argv[2], sys.argv[3:])
worker.release()
print(sys.modules["comfy.model_patcher"].CoreModelPatcher.__name__)
"""


def test_a_worker_has_dynamic_vram_where_comfyui_would(tmp_path):
    command = [sys.executable, "-c", DYNAMIC_WORKER, PACK / "worker.py", os.environ["COMFYUI_PATH"]]
    options = ["--cpu", "--enable-dynamic-vram", "--base-directory", tmp_path]
    printed = subprocess.check_output(command + options, cwd=tmp_path, text=True)
    assert printed.split()[-1] == "ModelPatcherDynamic"


@contextmanager
def frozen(answers, worker):
    answers.then = worker.suspend
    answers.replied.set()
    try:
        yield
    finally:
        worker.resume()


def test_a_worker_that_hangs_costs_only_its_pass(answers, machines):
    model = lab_model()
    with frozen(answers, *machines[1].workers), passes(model) as made:
        result = video(shared(model))
    with passes(model) as alone:
        assert_same(result, video(model))
    assert len(made) == len(alone) and not answers["good"]


def test_a_cancel_stops_the_worker_too(answers, machines):
    (worker,) = machines[1].workers
    answers.then = threading.Timer(1, comfy.model_management.interrupt_current_processing).start
    with pytest.raises(comfy.model_management.InterruptProcessingException):
        sample(shared(lab_model(HILLS)), empty(LATENTS, size=64))  # a pass would take minutes
    assert not answers["good"] and worker.cpu_percent(1) < 20


def test_a_worker_that_is_killed_mid_step_costs_only_its_pass_and_comes_back(
    answers, machines, caplog
):
    (worker,), model = machines[1].workers, lab_model()
    expected = video(model)
    answers.then = lambda: (worker.suspend(), threading.Timer(0.5, worker.kill).start())  # mid-task
    assert_same(video(shared(model)), expected)
    assert answers["failed"] and "goes on without the worker" in caplog.text

    answers.clear()
    answers.then = lambda: None
    deadline = time.monotonic() + 120
    while not answers["good"]:
        assert time.monotonic() < deadline
        answers.replied.clear()
        assert_same(video(shared(model)), expected)


def drivers():
    children = psutil.Process().children()
    alive = (child for child in children if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in alive if driver.COMMAND[-1] in child.cmdline()]


@pytest.mark.parametrize("fate", ["kill", "suspend"])
def test_the_run_goes_on_here_when_rays_driver_dies_or_hangs(answers, fate):
    model, struck = lab_model(), []

    def strike():
        for process in drivers():
            getattr(process, fate)()
            struck.append(process)

    answers.replied.set()
    answers.then = strike
    assert_same(video(shared(model)), video(model))
    assert struck and not drivers() and not sys.modules["ray"].is_initialized()


def test_a_wrong_token_stops_the_run_first(machines, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "mistyped")
    with pytest.raises(ValueError, match=r"could not join the cluster.*same token"):
        video(shared(lab_model()))


def test_the_run_goes_on_here_when_the_whole_cluster_is_killed(answers, machines):
    """It is the last test to use the cluster."""
    model = lab_model()
    answers.replied.set()
    answers.then = lambda: [machine.kill() for machine in machines]
    assert_same(video(shared(model)), video(model))
    assert not drivers()
    with pytest.raises(ValueError, match="Nothing answers at RAY_ADDRESS"):
        video(shared(model))


@pytest.mark.parametrize("address", ["", "local", "auto", "ray://127.0.0.1:10001", "127.0.0.1"])
def test_only_an_address_and_a_port_name_a_cluster(monkeypatch, address):
    monkeypatch.setenv("RAY_ADDRESS", address)
    with pytest.raises(ValueError, match=r"RAY_ADDRESS is .*worker.py --head"):
        video(shared(lab_model()))


def test_without_ray_the_node_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ValueError, match="pip install"):
        video(shared(lab_model()))
