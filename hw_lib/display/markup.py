"""Prepare the Markdown that a notebook passes to `page`."""

import inspect
import re

from hw_lib.display import output_metadata

# What Python makes of \alpha, \beta, \frac, \rho, \theta, \varphi or \nabla outside a raw string
BROKEN_TEX = re.compile(
    r"""[\x00-\x08\x0b\x0c\x0e-\x1f] | \r(?!\n) | (?<=\S)\ *\t
    | \nabla | (?<!\$\$)\n(u|eq?|otin)(?![a-z])(?=[^$\n]*\S\$(?![$\w]))""",
    re.VERBOSE,
)


def format_prose(text: str, parameter: str) -> str:
    """Validate and dedent `text`, number its references, and give negative numbers a minus sign."""
    if not isinstance(text, str):
        raise TypeError(f'{parameter} must be a str such as f"…", not {type(text).__name__}')
    if match := BROKEN_TEX.search(text):
        context = text[max(match.start() - 10, 0) : match.end() + 10]
        raise ValueError(
            f"{parameter} has a control character in {context!r}, probably from a TeX backslash: "
            'write r"…", or rf"…" if it has {fields}'
        )
    text = re.sub(r"(?<![^\s(\[])-(?=\d)", "−", inspect.cleandoc(text))
    return output_metadata.caption_labels.resolve_references(text)


def format_line(text: str, parameter: str) -> str:
    """Apply `format_prose`, and join the lines."""
    return " ".join(format_prose(text, parameter).split())
