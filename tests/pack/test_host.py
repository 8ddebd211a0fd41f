"""The newest ComfyUI installs less than the one that the tests run on."""

import asyncio
import sys

import folder_paths
import torch
from support.files import LosslessVAE, Played
from support.models import empty

from lab import host
from lab.footage import tone

DROPPED = ("torchaudio",)


def test_the_nodes_load_and_resample_sound_without_what_comfyui_has_dropped(tmp_path, monkeypatch):
    """ComfyUI 0.30.0 needs those packages itself, so they are hidden once it has loaded."""
    asyncio.run(host.import_pack().comfy_entrypoint().get_node_list())
    for name in list(sys.modules):
        package = name.partition(".")[0]
        if package == "diffvf":
            monkeypatch.delitem(sys.modules, name)
        elif package in DROPPED:
            monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.setattr(folder_paths, "temp_directory", str(tmp_path))

    nodes = asyncio.run(host.import_pack().comfy_entrypoint().get_node_list())
    (decode,) = (node for node in nodes if node.GET_SCHEMA().node_id == "DiffVFDecodeVideo")
    audio = {"waveform": torch.from_numpy(tone(2))[None], "sample_rate": 50000}
    video = decode.execute(empty(3, channels=768), LosslessVAE(), audio=audio, fps=9.0)[0][0]
    assert abs(len(Played(video.get_stream_source()).sound) - 48000) < 1100
