"""One real server and one page for each module of browser tests."""

import os

import pytest
from playwright.sync_api import expect
from support import browser, site

from lab import server

expect.set_options(timeout=browser.PATIENCE_MS)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    browser.chromium()
    site.build(folder := tmp_path_factory.mktemp("site"))
    (folder / "output").mkdir(exist_ok=True)
    return folder


@pytest.fixture(scope="module")
def client(base):
    frontend = os.environ.get("FRONTEND_ROOT")
    with server.serve(
        base, "--preview-method", "auto", *(("--front-end-root", frontend) if frontend else ())
    ) as running:
        yield running


@pytest.fixture(scope="module")
def shared_editor(client):
    with browser.editor(client) as opened:
        yield opened


@pytest.fixture
def editor(shared_editor, client):
    shared_editor.errors.clear()
    yield shared_editor
    client.post("/interrupt", {})  # or a failed test's run would hold up the next tests
    assert shared_editor.errors == []
