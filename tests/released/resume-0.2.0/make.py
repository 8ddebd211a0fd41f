"""Wrote the runs beside it, as `pytest tests/make.py` in a checkout of 0.2.0."""

import shutil

import folder_paths
import pytest
from comfy.model_management import InterruptProcessingException
from support.models import empty
from support.running import dilated, long_video, sample, windows

from diffvf.engine.sampling.resume import store
from lab.host import run

METHODS = {
    "paper": lambda model: long_video(model, "paper"),
    "windows": lambda model: long_video(model, "windows"),
    "nodes": lambda model: dilated(windows(run("DiffVFHybridNoiseInit", model=model))),
    "balanced": long_video,
}


@pytest.mark.parametrize("name", METHODS)
def test_five_steps_of_seven(wan, name, tmp_path, monkeypatch):
    monkeypatch.setattr(folder_paths, "user_directory", str(tmp_path))
    model = run("DiffVFResume", model=METHODS[name](wan), audition_steps=5)
    with pytest.raises(InterruptProcessingException):
        sample(model, empty(12, size=2), steps=7)
    shutil.copytree(store.root(), f"saved/{name}")
