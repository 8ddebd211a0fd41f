import folder_paths
import pytest


@pytest.fixture(autouse=True)
def temp(tmp_path_factory, monkeypatch):
    """ComfyUI's folder for temporary files."""
    folder = tmp_path_factory.mktemp("temp")
    monkeypatch.setattr(folder_paths, "temp_directory", str(folder))
    return folder
