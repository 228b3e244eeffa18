"""Edits a copy of the library's source, and runs experiments on it in a new process."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import hw_lib

IMPORTS = (
    "import json, numpy as np\nfrom hw_lib import cartpole, hw09, hw13, rbf, reinforce, sarsa, tabular\n"
)


def copy_library(tmp_path, *edits):
    """Return a directory with a copy of hw_lib. Each edit is (module, old text, new text)."""
    directory = tmp_path / "my Übung"
    shutil.copytree(Path(hw_lib.__file__).parent, directory / "hw_lib")
    for module, old, new in edits:
        path = directory / "hw_lib" / f"{module}.py"
        assert path.read_text().count(old) == 1, old
        path.write_text(path.read_text().replace(old, new))
    return directory


def run_experiment(directory, experiment, plain=False, setup="", **variables):
    """Return the `result` of `experiment` as a flat list, or its traceback. `plain` disables compilation."""
    code = f"{setup}\n{IMPORTS}{experiment}\nprint(json.dumps(np.ravel(result).tolist()))"
    env = os.environ | {"NUMBA_DISABLE_JIT": str(int(plain)), **variables}
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", code]
    process = subprocess.run(command, cwd=directory, env=env, capture_output=True, encoding="utf-8")
    return process.stderr if process.returncode else json.loads(process.stdout)
