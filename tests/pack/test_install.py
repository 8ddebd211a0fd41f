"""What the Registry's archive and the wheel hold, and that the wheel works outside the checkout."""

import ast
import runpy
import shutil
import subprocess
import sys
import zipfile

import pytest
from support.files import Played

from lab import PACK, demo, server

pytestmark = pytest.mark.xdist_group("install")

RUNTIME = set(server.SHIPPED) - {"pyproject.toml"}
ABOUT = ("pyproject.toml", "README.md", "CHANGELOG.md", "LICENSE")


def tracked(*options):
    listing = subprocess.check_output(["git", "ls-files", "-z", *options], cwd=PACK, text=True)
    return set(listing.split("\0")[:-1])


@pytest.fixture(scope="module", autouse=True)
def _needs_git():
    if not (PACK / ".git").exists():
        pytest.skip("The archive is made from git's list of files, and this is not a checkout.")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(PACK, folder / "source", ignore=shutil.ignore_patterns(".*", "build"))
    build = ["pip", "wheel", "--no-build-isolation", "--no-index", "--no-deps", "./source"]
    subprocess.run([sys.executable, "-m", *build], cwd=folder, check=True)
    return next(folder.glob("*.whl"))


def test_the_registry_archive_holds_the_pack_and_nothing_for_development():
    """`comfy node pack` takes the tracked files that .comfyignore does not match."""
    ignored = tracked("--cached", "--ignored", "--exclude-from=.comfyignore")
    assert tracked() - ignored == tracked(*RUNTIME, *ABOUT)


def test_the_wheel_holds_the_same_pack(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    wanted = tracked("--cached", "--others", "--exclude-standard", *RUNTIME)
    assert names == {f"diffvf/{name}" for name in wanted}


def test_the_wheel_extends_a_file_with_sound_once_linked_into_custom_nodes(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site-packages")
    server.install_lab(tmp_path)
    (tmp_path / "custom_nodes" / "diff-vf").symlink_to(tmp_path / "site-packages" / "diffvf")
    with server.serve(tmp_path) as client:
        assert len(Played(demo.extend_a_clip(0, tmp_path, client)).frames) == 147
        assert "/extensions/diff-vf/chart.js" in client.get("/extensions").json()
    assert "147 frames (6.1 s) in" in (tmp_path / "server.log").read_text("utf-8")


@pytest.mark.parametrize("name", ["__init__", "nodes/__init__", "engine/__init__", "worker", "dev"])
def test_an_old_python_can_read_the_files_that_tell_it_so(name):
    assert ast.parse((PACK / f"{name}.py").read_text("utf-8"), feature_version=(3, 10)).body


def test_an_old_python_is_told_in_one_line_what_is_needed(monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 13, 9))
    with pytest.raises(ImportError, match=r"\ADiff-VF needs Python 3\.14 or newer, [^\n]*\Z"):
        runpy.run_path(PACK / "engine" / "__init__.py")
