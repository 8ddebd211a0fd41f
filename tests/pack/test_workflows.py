"""What the shipped workflows' files must hold. test_templates.py loads and runs them."""

import asyncio
import re
from itertools import combinations

import pytest
from PIL import Image
from support.site import LAB_WORKFLOWS, LOADERS, WORKFLOWS, read

from diffvf.engine.ui.graph import PATCHES
from diffvf.nodes import Extension
from lab import PACK

PROJECT = (PACK / "pyproject.toml").read_text("utf-8")
SCHEMAS = [node.GET_SCHEMA() for node in asyncio.run(Extension().get_node_list())]
SEPARATE_NODES = {s.node_id: s for s in SCHEMAS if s.node_id in set(PATCHES) - {"DiffVFLongVideo"}}
TITLE_HEIGHT = 30
each_workflow = pytest.mark.parametrize(
    "path", WORKFLOWS + LAB_WORKFLOWS, ids=lambda path: path.stem
)


def test_there_are_at_least_eight_each_with_its_own_id():
    assert len({read(path)["id"] for path in WORKFLOWS}) == len(WORKFLOWS) >= 8


@each_workflow
def test_manager_can_find_the_pack_from_any_of_our_nodes(path):
    name, version = re.search(r'name = "(.*)"\nversion = "(.*)"', PROJECT).groups()
    ours = [n["properties"] for n in read(path)["nodes"] if n["type"].startswith("DiffVF")]
    assert {(properties["cnr_id"], properties["ver"]) for properties in ours} == {(name, version)}


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.stem)
def test_each_model_file_has_a_download_link(path):
    loaders = [n for n in read(path)["nodes"] if n["type"] in (*LOADERS, "LoraLoaderModelOnly")]
    assert loaders
    for node in loaders:
        files = [value for value in node["widgets_values"] if str(value).endswith(".safetensors")]
        links = node["properties"]["models"]
        assert files == [link["name"] for link in links]
        assert files == [link["url"].rpartition("/")[2] for link in links]


@each_workflow
def test_the_separate_nodes_are_at_their_defaults(path):
    for node in read(path)["nodes"]:
        if node["type"] in SEPARATE_NODES:
            schema = SEPARATE_NODES[node["type"]]
            defaults = [widget.default for widget in schema.inputs if hasattr(widget, "default")]
            assert node["widgets_values"] == defaults, node["type"]


@each_workflow
def test_it_has_a_note_a_thumbnail_and_no_node_on_top_of_another(path):
    nodes = read(path)["nodes"]
    assert [node["type"] for node in nodes].count("MarkdownNote") == 1
    with Image.open(path.with_suffix(".jpg")) as thumbnail:
        assert thumbnail.format == "JPEG"
    for node in nodes:
        node["size"][1] *= not node["flags"].get("collapsed")
    for a, b in combinations(nodes, 2):
        assert any(
            first["pos"][axis] + first["size"][axis] + axis * TITLE_HEIGHT <= second["pos"][axis]
            for first, second in ((a, b), (b, a))
            for axis in (0, 1)
        ), (a["type"], b["type"])
