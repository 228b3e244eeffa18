"""An isolated JupyterLab in Chromium, for the explorers' benchmark and the browser tests."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
lazy from playwright.sync_api import sync_playwright

SESSION_CONTEXT = "jupyterapp.shell.currentWidget?.sessionContext"
MODEL = "jupyterapp.shell.currentWidget.model"
IS_IDLE = f"window.jupyterapp && {SESSION_CONTEXT}?.session?.kernel?.status === 'idle'"
OPTIONS = """--no-browser --allow-root --ip=127.0.0.1 --LabApp.expose_app_in_browser=True
    --LabApp.news_url=None --LabApp.extension_manager=readonly
    --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"""
SETTINGS = {"apputils-extension/notification": {"fetchNews": "false"}}


@contextmanager
def start_jupyterlab(directory, python=sys.executable):
    """Serve `directory` without the user's Jupyter settings, and yield the server's URL and token."""
    with tempfile.TemporaryDirectory() as temporary_directory, tempfile.TemporaryFile() as log:
        home = Path(temporary_directory)
        for name, values in SETTINGS.items():
            file = home / "config/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
            file.parent.mkdir(parents=True)
            file.write_text(json.dumps(values))
        env = {f"JUPYTER_{name.upper()}_DIR": str(home / name) for name in ("config", "data", "runtime")}
        env = os.environ | env | {"JUPYTER_TOKEN": secrets.token_hex()}
        with subprocess.Popen(
            [python, "-m", "jupyterlab", *OPTIONS.split()], cwd=directory, env=env, stderr=log
        ) as server:
            try:
                while not any(home.glob("runtime/jpserver-*-open.html")):
                    if server.poll() is not None:
                        log.seek(0)
                        raise RuntimeError(f"JupyterLab did not start: {log.read().decode()}")
                    time.sleep(0.1)
                yield json.loads(next(home.glob("runtime/jpserver-*.json")).read_text())
            finally:
                server.terminate()


@contextmanager
def launch_chromium():
    if not (executable := shutil.which("chromium")):
        raise SystemExit("chromium is not on the PATH; install it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


def write_notebook(path, cells):
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), path)


def open_notebook(browser, server, name, **page_options):
    page = browser.new_page(**{"viewport": {"width": 1400, "height": 1000}, **page_options})
    page.set_default_timeout(300_000)
    page.goto(f"{server['url']}lab/tree/{name}?reset&token={server['token']}")
    page.wait_for_function(IS_IDLE)
    return page


def execute_command(page, name):
    page.evaluate("name => jupyterapp.commands.execute(name).then(() => null)", name)
