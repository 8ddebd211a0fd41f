import os
import sys
from pathlib import Path

# ComfyUI goes first, so that `nodes` is its module and not the pack's folder.
TESTS = Path(__file__).parent
sys.path[:0] = [os.environ["COMFYUI_PATH"], str(TESTS.parent), str(TESTS)]
os.environ["OMP_NUM_THREADS"] = "1"  # the models are tiny, and the tests run in parallel

import comfy.cli_args
import torch

torch.backends.cudnn.allow_tf32 = False  # the tests' tolerances are for float32
comfy.cli_args.args.cpu = "DIFFVF_TEST_GPU" not in os.environ
comfy.cli_args.args.fp32_unet = comfy.cli_args.args.fp32_vae = True
comfy.cli_args.args.use_pytorch_cross_attention = True

import comfy.model_management
import comfy.utils
import pytest
from hypothesis import settings

from lab import host

host.import_pack()
host.engine("bands.blocks").FEWEST_TOKENS = 0  # or a tiny model's pass would be a single piece
comfy.utils.PROGRESS_BAR_ENABLED = False
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_model_in_use():
    """Uni3C and ControlNet load every model in use again, and an earlier test's may be gone."""
    for loaded in comfy.model_management.current_loaded_models:
        loaded.currently_used = False


@pytest.fixture
def wan():
    from support.models import tiny

    return tiny("wan")


@pytest.fixture
def plans(monkeypatch):
    """The plan of each run."""
    report, found = host.engine("ui.report").Report, []
    planned = report.planned

    def record(self, plan, needs):
        found.append(plan)
        planned(self, plan, needs)

    monkeypatch.setattr(report, "planned", record)
    return found
