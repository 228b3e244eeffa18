"""Short error messages for an edit that cannot run compiled."""

import linecache
import re
from collections.abc import Callable
from typing import Any

FALLBACK_HINT = "To run the edit as plain Python, slowly, set the environment variable NUMBA_DISABLE_JIT=1."
TRACEBACK_HINT = "To see the failing line, set the environment variable NUMBA_DISABLE_JIT=1 and restart."


def create_compile_error(error: Exception) -> SyntaxError:
    """Reduce Numba's report to its reason and its innermost location outside Numba and this package."""
    report = re.sub(r"\x1b\[[\d;]*m", "", str(error))  # ANSI colour codes
    for location in re.finditer(r'File "(.*)", line (\d+)', report):
        path, line_number = location[1], int(location[2])
        if not re.search(r"(numba|hw_lib[/\\]kernels)[/\\]", path):
            source = linecache.getline(path, line_number).strip()
            reason = _extract_reason(report[: location.start()])
            return SyntaxError(
                f"Numba cannot compile {path}, line {line_number}:\n    {source}\n{reason}\n{FALLBACK_HINT}"
            )
    return SyntaxError(f"Numba cannot compile an edit.\n{_extract_reason(report)}\n{FALLBACK_HINT}")


def _extract_reason(report: str) -> str:
    """Return the first line of the innermost error, which is the last one to begin in `report`."""
    innermost = re.split(r"Failed in \w+ mode pipeline.*", report)[-1]
    lines = [line.strip() for line in innermost.splitlines() if line.strip(" -")]
    if not lines:
        return "Numba reports no reason."
    if untyped := re.match(r"Untyped global name '(\w+)'.*'function'", lines[0]):
        return f"The function {untyped[1]} is not compiled: decorate it with @inline."
    if lines[0].startswith("No implementation of function") and len(lines) > 1:
        return f"Numba does not implement {lines[1].removeprefix('>>> ')}."
    return lines[0]


def create_mismatch_error(function: Callable[..., Any]) -> SyntaxError:
    """Return the error for a function whose compiled result differs from its result in Python."""
    code = function.__code__
    return SyntaxError(
        f"{function.__name__} gives different results compiled and in Python: {code.co_filename}, line "
        f"{code.co_firstlineno + 1}. In compiled code, an integer to a negative integer power is 0, integers "
        f"overflow at 2⁶³, and np.random ignores the seed.\n{FALLBACK_HINT}"
    )
