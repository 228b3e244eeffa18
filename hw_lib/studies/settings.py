"""The table of a report's settings, with the source of each value."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from hw_lib.checks.settings import ValidatedSettings, format_value
from hw_lib.display.page import Table

type Row = tuple[str, str, str]  # item, template, source

PLACEHOLDER = re.compile(r"{(\w+)}")


def create_settings_table(
    settings: ValidatedSettings, rows: Sequence[Row], **constants: tuple[Any, Any]
) -> Table:
    """Tabulate settings, with each value that differs from its default in bold.

    Parameters
    ----------
    settings : hw09.Settings or hw13.Settings
    rows : sequence of (item, template, source)
        `template` is Markdown with `{name}` for a setting or a constant. `source` says where the defaults
        come from. A changed setting that no template names is listed in a last row.
    **constants : (value in the code, value in the source)

    Returns
    -------
    page.Table
    """
    changes = settings.changes()
    names = PLACEHOLDER.findall(" ".join(template for _, template, _ in rows))
    if unlisted := [name for name in changes if name not in names]:
        rows = [*rows, ("Other", ", ".join(f"`{name}` = {{{name}}}" for name in unlisted), "")]
    values = {name: (value, getattr(type(settings), name, value)) for name, value in vars(settings).items()}
    return Table(("Item", "Value", "Source"), [_format_row(row, values | constants) for row in rows])


def _format_row(row: Row, values: Mapping[str, tuple[Any, Any]]) -> Row:
    item, template, source = row
    texts = {}
    changed_count = 0
    for name in PLACEHOLDER.findall(template):
        text, default = map(format_value, values[name])
        if text != default:
            changed_count += 1
            text = f"**{text}**" + (f" (sheet: {default})" if source == "sheet" else "")
        texts[name] = text
    if changed_count:
        source = "**changed**" if changed_count == len(texts) else f"{source}, or **changed**"
    return item, template.format(**texts), source
