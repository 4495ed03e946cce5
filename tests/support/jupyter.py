"""A real JupyterLab on loopback, with no network."""

import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import nbformat
from support.app import ServerProcess

_OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--IdentityProvider.token=test",
    "--LabApp.news_url=",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]
_SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false"},
}


@contextmanager
def start_jupyterlab(directory, cells):
    """Start JupyterLab in `directory`, and yield the URL of an unexecuted notebook of `cells`."""
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, directory / "test.ipynb")
    environment = {
        f"JUPYTER_{kind}_DIR": str(directory / kind) for kind in ("CONFIG", "DATA", "RUNTIME")
    }
    for name, settings in _SETTINGS.items():
        file = directory / f"CONFIG/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    server = ServerProcess(["jupyterlab", *_OPTIONS], directory, os.environ | environment)
    try:
        yield server.url.split("/lab")[0] + "/lab/tree/test.ipynb?token=test"
    finally:
        server.stop()


def run_cell(page, index):
    """Run the cell at `index` and wait for it. Cells must be run in order, once each."""
    page.get_by_text("| Idle").wait_for()
    prompt = page.locator(".jp-Cell .jp-InputPrompt").nth(index)
    prompt.click()
    page.keyboard.press("Control+Enter")
    prompt.get_by_text(f"[{index + 1}]").wait_for()
