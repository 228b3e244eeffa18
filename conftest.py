"""Configure `pytest --nbval` to run notebooks as hw-report does. A hand-in's zip contains this file."""

import os
import sys
from pathlib import Path

import matplotlib.font_manager  # noqa: F401 (builds the font cache, which a kernel would report as output)
from nbval import kernel, plugin

ROOT = Path(__file__).parent


def execute_cell_input(self, source, allow_stdin=None):
    """Raise on a failed shell command. Store the history, which IPython needs to see a final semicolon."""
    self.kc.execute("get_ipython().system_raise_on_error = True", silent=True)
    return self.kc.execute(source, store_history=True, allow_stdin=allow_stdin, stop_on_error=False)


def pytest_configure(config):
    config.option.nbval_sanitize_with = str(ROOT / "tests/nbval.cfg")
    kernel.RunningKernel.execute_cell_input = execute_cell_input
    plugin.metadata_tags["skip-execution"] = "skip"
    # Kernels and their child processes use this Python and this library, even if another one is installed.
    for name, directory in ("PATH", Path(sys.executable).parent), ("PYTHONPATH", ROOT):
        os.environ[name] = os.pathsep.join(filter(None, [str(directory), os.environ.get(name)]))
