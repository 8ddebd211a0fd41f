"""What saved workflows depend on, and the pack's own rules."""

import ast
import asyncio
import re
import sys
from importlib.util import resolve_name

import pytest

import diffvf
from lab import PACK

# Widget values are saved by position. New inputs go last, as optional.
INPUTS = {
    "DiffVFLongVideo": "model preset window_frames loop",
    "DiffVFHybridNoiseInit": "model fresh_noise shuffle every_step",
    "DiffVFWeightedWindowSampler": (
        "model window_frames overlap_frames loop weighting spacing lead_in reuse "
        "extra_overlap_frames band_frames"
    ),
    "DiffVFTemporalExtendedSampler": "model max_noise min_noise clips",
    "DiffVFLocalGlobalFuse": "model strength decay mode",
    "DiffVFSkipResidualGuidance": "model source strength decay mode",
    "DiffVFPromptSpan": "conditioning start_seconds end_seconds fps fade_seconds cut keep_cast",
    "DiffVFPromptTimeline": "clip timeline fps fade_seconds prefix keep_cast pictures",
    "DiffVFKeyframe": "positive negative vae latent image seconds clip_vision_output",
    "DiffVFControlVideo": (
        "positive negative vae latent video mask_video reference_image reference_mask "
        "clip_vision_output replacement strength fps face_video background_video"
    ),
    "DiffVFKeepRanges": "model latent keep fps length_frames",
    "DiffVFEncodeVideo": "video vae short_side audio_vae fps",
    "DiffVFDecodeVideo": "samples vae audio_vae audio fps crf frames",
    "DiffVFResume": "model audition_steps max_gigabytes",
    "DiffVFWorkers": "model min_passes",
}
SCHEMAS = [node.GET_SCHEMA() for node in asyncio.run(diffvf.comfy_entrypoint().get_node_list())]


def test_node_ids_and_the_names_and_order_of_their_inputs():
    assert {s.node_id: " ".join(item.id for item in s.inputs) for s in SCHEMAS} == INPUTS


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema.node_id)
def test_every_input_has_a_tooltip_and_a_place_on_the_help_page(schema):
    page = (PACK / "js/docs" / schema.node_id / "en.md").read_text(encoding="utf-8")
    assert re.findall(r"^- `(\w+)`:", page, re.MULTILINE) == [item.id for item in schema.inputs]
    assert all(item.tooltip for item in schema.inputs)
    assert schema.search_aliases


LAYERS = ("ui", "run", "bands", "timeline", "video", "models", "plan", "paper")


def imports(file):
    """The absolute name of everything that a file imports."""
    package = ".".join(("diffvf", *file.relative_to(PACK).parent.parts))
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_down_the_layers(layer):
    allowed = tuple(f"diffvf.engine.{name}." for name in LAYERS[LAYERS.index(layer) :])
    assert {path.parent.name for path in PACK.glob("engine/*/__init__.py")} == set(LAYERS)
    for file in (PACK / "engine" / layer).rglob("*.py"):
        for name in imports(file):
            if name.startswith("diffvf"):
                assert name.startswith(allowed), (file, name)
            elif layer in ("plan", "paper"):
                assert name.split(".")[0] in {*sys.stdlib_module_names, "torch"}, (file, name)
