"""What saved workflows depend on, and the pack's own rules."""

import ast
import asyncio
import re
import sys

import pytest

import diffvf
from lab import PACK

# Widget values are saved by position. New inputs go last, as optional.
INPUTS = {
    "DiffVFLongVideo": "model preset window_frames loop",
    "DiffVFHybridNoiseInit": "model fresh_noise shuffle every_step",
    "DiffVFWeightedWindowSampler": (
        "model window_frames overlap_frames loop weighting spacing lead_in reuse "
        "extra_overlap_frames"
    ),
    "DiffVFTemporalExtendedSampler": "model max_noise min_noise clips",
    "DiffVFLocalGlobalFuse": "model strength decay mode",
    "DiffVFSkipResidualGuidance": "model source strength decay mode",
    "DiffVFPromptSpan": "conditioning start_seconds end_seconds fps fade_seconds cut",
    "DiffVFPromptTimeline": "clip timeline fps fade_seconds prefix",
    "DiffVFKeepRanges": "model latent keep fps length_frames",
}
SCHEMAS = [node.GET_SCHEMA() for node in asyncio.run(diffvf.comfy_entrypoint().get_node_list())]


def test_node_ids_and_the_names_and_order_of_their_inputs():
    assert {s.node_id: " ".join(item.id for item in s.inputs) for s in SCHEMAS} == INPUTS


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema.node_id)
def test_every_input_has_a_tooltip_and_a_place_on_the_help_page(schema):
    page = (PACK / "js/docs" / schema.node_id / "en.md").read_text(encoding="utf-8")
    assert re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE) == [item.id for item in schema.inputs]
    assert all(item.tooltip for item in schema.inputs)
    assert schema.search_aliases


@pytest.mark.parametrize(
    ("layer", "below"), [("core", []), ("sampling", ["core"]), ("nodes", ["core", "sampling"])]
)
def test_imports_run_one_way(layer, below):
    for file in (PACK / layer).glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == 2:
                assert node.module.split(".")[0] in below, file
            elif layer == "core" and isinstance(node, ast.Import | ast.ImportFrom):
                name = getattr(node, "module", node.names[0].name) or ""
                outside = not getattr(node, "level", 0)
                assert not outside or name.split(".")[0] in {*sys.stdlib_module_names, "torch"}, (
                    file
                )
