"""Execute notebooks in memory, each in a fresh kernel of this Python."""

import asyncio
import os
import re
import symtable
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty
from subprocess import DEVNULL
from typing import Any, Literal

import psutil
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from tqdm import tqdm

from hw_report import PACKAGE_DIRECTORY, ReportError
from hw_report.cells import get_report_metadata, iter_cells, wrap_errors
from hw_report.excluded_cells import SKIPPED_APPENDIX_TAG
from hw_report.numbering import upgrade_metadata
from hw_report.project import find_project_root

type Target = Literal["screen", "print", "zip"]  # a zip needs the outputs for both the screen and print
MAX_KERNELS = 2
# matplotlib's messages about its font cache are no output of the notebook. The audit hook comes from this
# hw_report, while the notebook's hw_lib imports the one beside it, which may belong to another release.
SETUP_CODE = """
import os, sys, IPython, matplotlib.font_manager
IPython.get_ipython().system_raise_on_error = True
if log_directory:
    sys.path.insert(0, package_parent)
    from hw_report.file_access import AccessRecorder
    sys.addaudithook(AccessRecorder(root, log_directory))
    del sys.path[0], sys.modules["hw_report"]
if has_library:
    sys.path.insert(0, root)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [root, os.environ.get("PYTHONPATH")]))
"""
# At exit, Python would traverse all of Numba's objects several times. So finalise the notebook's objects
# with one collection, and freeze the rest. It would also wait for the resource tracker of any pool.
TEARDOWN_CODE = """
import _io, contextlib, gc, IPython, psutil
for file in [each for each in gc.get_objects() if issubclass(type(each), _io._IOBase)]:
    with contextlib.suppress(Exception):
        file.flush()
del file
IPython.get_ipython().reset(new_session=False)
gc.collect()
gc.freeze()
for child in psutil.Process().children():
    if "resource_tracker" in " ".join(child.cmdline()):
        child.kill()
        child.wait()
"""


class Client(NotebookClient):
    """Records the first failure, from a cell's reply or from an exception that a widget has caught."""

    def __init__(self, notebook: NotebookNode) -> None:
        # With no kernel directories to search, "python3" is the ipykernel of sys.executable.
        specs = KernelSpecManager(kernel_dirs=[])
        manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=specs)
        super().__init__(notebook, manager, allow_errors=True, record_timing=False, iopub_timeout=600)
        self.failure = self.running_location = ""

    def process_message(self, msg: dict[str, Any], cell: NotebookNode, cell_index: int) -> Any:
        if msg["msg_type"] == "error":
            self._record_failure(cell, msg["content"])
        return super().process_message(msg, cell, cell_index)

    async def _check_raise_for_error(self, cell: NotebookNode, cell_index: int, exec_reply: Any) -> None:
        if exec_reply and exec_reply["content"]["status"] == "error":  # a failed magic sends no error message
            self._record_failure(cell, exec_reply["content"])

    def _record_failure(self, cell: NotebookNode, content: dict[str, Any]) -> None:
        if not self.failure and "raises-exception" not in cell.metadata.get("tags", []):
            self.failure = f"{content.get('ename')}: {content.get('evalue')}"


def execute_notebooks(notebooks: dict[Path, NotebookNode], target: Target, log_directory: str = "") -> None:
    """Replace the outputs of `notebooks`, and log file accesses if `log_directory` is given.

    The first failure stops every kernel. A `KeyboardInterrupt` carries the locations of the running cells.
    """
    clients = {path: Client(notebook) for path, notebook in notebooks.items()}
    queue = iter(clients.items())

    async def run_worker() -> None:
        for path, client in queue:
            await _run_kernel(path, client, target, log_directory, progress)

    async def run_workers() -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(MAX_KERNELS):
                group.create_task(run_worker())

    cell_count = sum(len(notebook.cells) for notebook in notebooks.values())
    runner = asyncio.Runner(loop_factory=asyncio.SelectorEventLoop)  # zmq cannot use the default of Windows
    try:
        with tqdm(total=cell_count, unit="cell", leave=False, disable=None) as progress, runner:
            runner.run(run_workers())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    except KeyboardInterrupt:
        raise KeyboardInterrupt(*(client.running_location for client in clients.values())) from None


async def _run_kernel(path: Path, client: Client, target: Target, log_directory: str, progress: tqdm) -> None:
    with wrap_errors(path.name):
        upgrade_metadata(client.nb)
    skipped_tags = {"skip-execution", SKIPPED_APPENDIX_TAG}
    # A hand-in's PDF was built with the screen-only cells, so its other cells may depend on them.
    if target == "print" and not get_report_metadata(client.nb).get("handed_in"):
        skipped_tags.add("screen-only")
    root = find_project_root(path)
    has_library = (root / "hw_lib/__init__.py").is_file()
    suffix = f" with {root / 'hw_lib'}" if has_library and root != PACKAGE_DIRECTORY.parent else ""
    progress.write(f"Running {path.name}{suffix}", file=sys.stderr)
    if all(cell.cell_type != "code" for cell in client.nb.cells):
        return
    variables = {"root": str(root), "has_library": has_library, "log_directory": log_directory}
    variables["package_parent"] = str(PACKAGE_DIRECTORY.parent)
    env = os.environ | {"HW_REPORT_VECTOR": {"screen": "", "print": "only", "zip": "too"}[target]}
    env["PATH"] = os.pathsep.join(filter(None, [os.path.dirname(sys.executable), env.get("PATH")]))
    env.pop("MPLBACKEND", None)
    manager: Any = client.km
    is_finished = False
    try:
        await client.async_start_new_kernel(cwd=str(path.parent), env=env, stdout=DEVNULL, stderr=DEVNULL)
        kernel: Any = await client.async_start_new_kernel_client()
        execute_silently = partial(kernel.execute_interactive, silent=True, output_hook=lambda message: None)
        reply = (await execute_silently(f"exec({SETUP_CODE!r}, {variables!r})"))["content"]
        if reply["status"] != "ok":
            raise RuntimeError(f"cannot set up the kernel: {reply.get('ename')}: {reply.get('evalue')}")
        kernel.shell_channel.get_msg = partial(_poll_message, kernel.shell_channel.get_msg)
        await _run_cells(path, client, skipped_tags, progress)
        await execute_silently(f"exec({TEARDOWN_CODE!r}, {{}})")
        is_finished = True
    except RuntimeError as error:
        raise ReportError(f"{path.name}: {error}") from error
    finally:
        if client.kc:
            client.kc.stop_channels()
        if manager.has_kernel:
            with suppress(psutil.Error):  # shutdown_kernel misses descendants outside its process group
                descendants = psutil.Process(manager.provisioner.pid).children(recursive=True)
                for child in [] if is_finished else reversed(descendants):
                    with suppress(psutil.Error):
                        child.kill()
            await manager.shutdown_kernel(now=not is_finished)


async def _run_cells(path: Path, client: Client, skipped_tags: set[str], progress: tqdm) -> None:
    skipped_cells = {}
    for index, (location, cell, tags) in enumerate(iter_cells(path, client.nb)):
        client.running_location = location
        try:
            if cell.cell_type == "code" and tags & skipped_tags:
                tag = min(tags & skipped_tags)
                reason = "in the appendix" if tag == SKIPPED_APPENDIX_TAG else f"tagged {tag}"
                skipped_cells[f"cell {index + 1}, which is {reason}"] = cell.source
            elif cell.cell_type == "code":
                cell.update(outputs=[], execution_count=None)
                with wrap_errors(location):
                    await client.async_execute_cell(cell, index, client.code_cells_executed + 1)
        except DeadKernelError:
            if (task := asyncio.current_task()) and task.cancelling():  # nbclient reports both alike
                raise asyncio.CancelledError from None
            client.failure = "the kernel died"
        if client.failure:
            hint = _suggest_remedy(client.failure, skipped_cells)
            raise ReportError(f"{location}: {client.failure.rstrip('.')}. {hint}")
        progress.update()
    client.running_location = ""
    client.set_widgets_metadata()


def _suggest_remedy(failure: str, skipped_cells: dict[str, str]) -> str:
    """Return a hint for `failure`. `skipped_cells` maps a description of each skipped cell to its source."""
    if missing := re.match(r"NameError: name '(\w+)'", failure):
        for description, source in skipped_cells.items():
            with suppress(SyntaxError, KeyError):
                without_magics = re.sub(r"(?m)(^[ \t]*|= *)[%!].*", r"\1None", source)
                symbol = symtable.symtable(without_magics, "cell", "exec").lookup(missing[1])
                if symbol.is_assigned() or symbol.is_imported():
                    return f"{missing[1]} is defined in {description} and did not run."
    if failure.startswith("CalledProcessError"):
        return "If the command is expected to fail, tag the cell raises-exception."
    return "For the traceback, restart the kernel in JupyterLab and run all cells."


async def _poll_message(get_message: Any, timeout: None) -> Any:
    """Poll with a short timeout: while it updates an Output widget, nbclient can miss a reply's wake-up."""
    while True:
        with suppress(Empty):
            return await get_message(timeout=0.1)
