"""The outputs of a notebook: numbered figures and tables, listings, computed text and checked claims.

Text arguments are Markdown with TeX. Write them as raw strings, since a control character is an error.
"""

import html
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from IPython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure

from hw_lib.display import output_metadata
from hw_lib.display.images import render_figure
from hw_lib.display.listings import format_listing, get_source
from hw_lib.display.markup import format_line, format_prose
from hw_lib.display.tables import Table, format_dataframe

FIGURE_WIDTH_PIXELS = 780  # the width of a figure in JupyterLab
IMAGE_FORMATS = {"only": ["svg"], "too": ["svg", "png"]}  # by HW_REPORT_VECTOR, which hw-report sets

type Conditions = bool | np.bool_ | Mapping[str, Any]


@dataclass
class _SheetState:
    number: int | None = None
    answers: dict[str, str] = field(default_factory=dict)  # by question
    premise_notices: dict[str, str] = field(default_factory=dict)  # of all failed premises, by name
    premise_failures: dict[str, list[str]] = field(default_factory=dict)  # of the current part, by name


_sheet = _SheetState()


def new_sheet(number: int) -> None:
    """Start a notebook: clear its answers and premises, and set the prefix of its numbers.

    Parameters
    ----------
    number : int
        The sheet's number. With 9, figures, tables and equations count from 9.1.
    """
    global _sheet
    _sheet = _SheetState(number)
    output_metadata.caption_labels.start_sheet(number)


def show(item: Figure | Table | pd.DataFrame, name: str, caption: str) -> None:
    """Display a numbered figure or table.

    Parameters
    ----------
    item : Figure, Table or DataFrame
        A DataFrame's data, column labels and index are literal text. The cells of a `Table` are Markdown.
    name : str
        Letters, digits, _ and -. Refer to the item as ``[](#fig-name)`` or ``[](#tab-name)``.
    caption : str
        Markdown with TeX.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]+", name):
        raise ValueError(f"name must consist of letters, digits, _ and -, not {name!r}")
    format_line(caption, "caption")  # raises before a number is assigned
    if isinstance(item, Figure):
        _display_figure(item, name)
        _display_markdown(_format_caption("Figure", name, caption), "caption")
    elif isinstance(item, Table | pd.DataFrame):
        table = item._repr_markdown_() if isinstance(item, Table) else format_dataframe(item)
        _display_markdown(f"{_format_caption('Table', name, caption)}\n\n{table}", "table", name=name)
    else:
        raise TypeError(f"item must be a Figure, a Table or a DataFrame, not {type(item).__name__}")


def source(*definitions: Any) -> None:
    """Display source code without decorators and linter comments, and with one-line docstrings.

    Parameters
    ----------
    *definitions : function or class
        From a module or from a cell.
    """
    listings = (format_listing(get_source(definition)) for definition in definitions)
    _display_markdown("```python\n" + "\n\n".join(listings) + "\n```", "source")


def say(words: str, *more: str) -> None:
    """Display computed text that is true for any settings.

    Parameters
    ----------
    words, *more : str
        Markdown with TeX. The parts are joined with spaces.
    """
    _display_markdown(" ".join(format_prose(part, "words") for part in (words, *more) if part), "prose")


def check_claims(conditions: Mapping[str, bool]) -> None:
    """Check the conditions under which the Markdown cell directly above this code cell is true.

    If a condition or an earlier `premise` fails, JupyterLab shows a notice, the PDF omits that Markdown cell,
    and hw-report lists the failure. Otherwise nothing is displayed.

    Parameters
    ----------
    conditions : mapping of str to bool
        Each key is a phrase that completes "It is not true that".
    """
    failures = _find_failures(conditions, "the paragraph above holds")
    if failures := _get_premise_failures() or failures:
        notice = (
            f"> **The PDF omits the paragraph above.** {_describe_failures(failures)} "
            "If you have rewritten the paragraph, delete this check."
        )
        _display_markdown(notice, "claim", failed=failures)


def finding(words: str, holds: Conditions, facts: str = "") -> None:
    """Display facts and a claim. If a condition or an earlier `premise` fails, the PDF has only the facts.

    Parameters
    ----------
    words : str
        The claim, as Markdown with TeX.
    holds : bool or mapping of str to bool
        The conditions of the claim. Each key is a phrase that completes "It is not true that".
    facts : str, optional
        Markdown that precedes the claim, and is true for any settings.
    """
    _display_claim(format_prose(facts, "facts"), format_prose(words, "words"), holds)


def answer(question: str, facts: str, claim: str = "", holds: Conditions = True) -> None:
    """Display an answer as `finding` does, and add it to the table of `answers`.

    Parameters
    ----------
    question : str
        The row's title. If it starts with a number, as in "1.2: why?", the text starts with "Answer to 1.2."
    facts : str
        Markdown that is true for any settings.
    claim : str, optional
        Markdown that follows the facts if `holds` is true.
    holds : bool or mapping of str to bool, optional
        The conditions of the claim.
    """
    number = format_line(question, "question").split(":")[0]
    prefix = f"**Answer to {number}.** " if number[:1].isdigit() else ""
    facts, claim = format_prose(facts, "facts"), format_prose(claim, "claim")
    _sheet.answers[question] = _display_claim(facts, claim, holds, prefix)


def premise(name: str, holds: Conditions, advice: str = "") -> None:
    """Check a precondition of all claims up to the next `new_part`. If it fails, they fail too.

    Parameters
    ----------
    name : str
        The bold start of the notice that a failure displays, here and in `answers`.
    holds : bool or mapping of str to bool
        The conditions. Each key is a phrase that completes "It is not true that".
    advice : str, optional
        Markdown that replaces the failed conditions in the notice. hw-report prints it too.
    """
    title, text = format_line(name, "name"), format_prose(advice, "advice")
    _sheet.premise_failures[name] = failures = _find_failures(holds, f"the premise “{name}” holds")
    _sheet.premise_notices.pop(name, None)
    if failures:
        notice = f"**{title}** {text}" if advice else f"**{title} failed.** {_describe_failures(failures)}"
        _sheet.premise_notices[name] = notice
        _display_markdown(
            notice, "premise", failed=failures, advice=" ".join(advice.split()).replace("`", "")
        )


def new_part() -> None:
    """Make the following claims independent of all earlier premises."""
    _sheet.premise_failures.clear()


def answers() -> None:
    """Display the failed premises, and the table of answers if there are any. The PDF has them on page 1."""
    rows = [(question, text) for question, text in _sheet.answers.items() if text]
    table = Table(("The sheet asks", "Answer"), rows)._repr_markdown_() if rows else ""
    _display_markdown("\n\n".join([*_sheet.premise_notices.values(), table]), "answers")


def render_png(figure: Figure) -> bytes:
    return render_figure(figure, ["png"])["png"]


def _display_figure(figure: Figure, name: str) -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close(figure)  # or pyplot would display it again when the cell ends
    images = render_figure(figure, IMAGE_FORMATS.get(os.environ.get("HW_REPORT_VECTOR", ""), ["png"]))
    data: dict[str, Any] = {"text/plain": name}
    if "svg" in images:
        data["image/svg+xml"] = images["svg"].decode()
    if "png" in images:
        data["image/png"] = images["png"]
    file_stem = name if _sheet.number is None else f"hw{_sheet.number:02}_{name}"
    metadata = output_metadata.create_metadata("figure", name=file_stem)
    _display_output(data, {"hw_report": metadata, "image/png": {"width": FIGURE_WIDTH_PIXELS}})


def _display_claim(facts: str, claim: str, holds: Conditions, prefix: str = "") -> str:
    """Display `facts`, and `claim` or its failed conditions. Return the text that the PDF prints."""
    failures = _find_failures(holds, f"“{' '.join(claim.split())}”")
    if claim:
        failures = _get_premise_failures() or failures
    text = f"{facts} {'' if failures else claim}".strip()
    if text:
        _display_markdown(prefix + text, "prose")
    if failures:
        notice = "> **A claim does not hold with these settings, so the PDF leaves it out.**"
        _display_markdown(f"{notice} {_describe_failures(failures)}", "withheld", failed=failures)
    return text


def _find_failures(holds: Conditions, default_phrase: str) -> list[str]:
    conditions = holds if isinstance(holds, Mapping) else {default_phrase: holds}
    for phrase, value in conditions.items():
        if not isinstance(value, Real | np.bool_):  # [False, False] is truthy
            raise ValueError(
                f"{phrase!r} needs one truth value, such as all(...), not {type(value).__name__}"
            )
    return [phrase for phrase, value in conditions.items() if not value]


def _get_premise_failures() -> list[str]:
    return [phrase for phrases in _sheet.premise_failures.values() for phrase in phrases]


def _describe_failures(failures: list[str]) -> str:
    return "It is not true that " + ", nor that ".join(failures) + "."


def _format_caption(kind: str, name: str, caption: str) -> str:
    return (
        f"{output_metadata.caption_labels.format_caption_label(kind, name)} {format_line(caption, 'caption')}"
    )


def _display_markdown(text: str, role: str, **fields: object) -> None:
    _display_output({"text/markdown": text}, {"hw_report": output_metadata.create_metadata(role, **fields)})


def _display_output(data: dict[str, Any], metadata: dict[str, Any]) -> None:
    if get_ipython():
        display(data, metadata=metadata, raw=True)
    elif "text/markdown" in data:  # a script prints the text, and only the caption of a figure
        print(html.unescape(re.sub("<a id=.*?</a>|</?span>", "", data["text/markdown"])))
