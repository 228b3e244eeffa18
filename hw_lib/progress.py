"""A progress bar for a terminal and for JupyterLab, which is erased when the work ends."""

import sys
from collections.abc import Iterable
from typing import Any

lazy from IPython.display import display
lazy from tqdm import tqdm


def show_progress[T](results: Iterable[T], total: int) -> Iterable[T]:
    """Iterate over `results`, with a bar that appears after half a second."""
    stream = _NotebookStream() if _is_interactive_notebook() else sys.stderr
    return tqdm(results, "Seeds", total, leave=False, delay=0.5, disable=None, file=stream)


def _is_interactive_notebook() -> bool:
    """Return whether a Jupyter front end allows input. nbval and nbconvert do not."""
    if "IPython" not in sys.modules:
        return False
    shell = sys.modules["IPython"].get_ipython()
    if not hasattr(shell, "kernel"):
        return False
    request = shell.get_parent().get("content", {})
    return bool(request.get("allow_stdin"))


class _NotebookStream:
    """A text stream whose each write replaces one notebook output."""

    encoding = "utf-8"
    display_handle: Any = None

    def write(self, text: str) -> None:
        line = text.strip()
        bundle = {"text/plain": line} if line else {}
        if self.display_handle:
            self.display_handle.update(bundle, raw=True)
        elif bundle:
            self.display_handle = display(bundle, raw=True, display_id=True)
