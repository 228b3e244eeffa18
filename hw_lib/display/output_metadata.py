"""The metadata that the exporter reads from an output, and the numbers of captions on the live page."""

import re

from IPython import get_ipython

from hw_report.stored_format import FORMAT_VERSION, LABEL_WORDS, get_anchor_kind, hash_source


class CaptionLabels:
    """The labels on the live page. A figure or table gets the next number when first shown, and keeps it."""

    def __init__(self) -> None:
        self.sheet_number: int | None = None
        self.labels: dict[str, str] = {}  # "fig-sweep": "Figure 9.4"

    def start_sheet(self, sheet_number: int) -> None:
        """Restart the count, unless the first cell of the same sheet is running again."""
        if sheet_number != self.sheet_number:
            self.sheet_number = sheet_number
            self.labels = {}

    def format_caption_label(self, kind: str, name: str) -> str:
        """Return the anchor and the bold label of the "Figure" or "Table" `name`."""
        anchor = f"{kind[:3].lower()}-{name}"
        count = 1 + sum(label.startswith(kind) for label in self.labels.values())
        number = count if self.sheet_number is None else f"{self.sheet_number}.{count}"
        label = self.labels.setdefault(anchor, f"{kind} {number}")
        return f'<a id="{anchor}"></a>**{label}.**'

    def resolve_references(self, text: str) -> str:
        """Fill in each [](#anchor) with its label, or with a word such as "Figure" if it has none yet."""

        def format_link(link: re.Match[str]) -> str:
            anchor = link[1]
            return f"[{self.labels.get(anchor, LABEL_WORDS[get_anchor_kind(anchor)])}](#{anchor})"

        return re.sub(r"\[\]\(#((?:fig|tab|eq)-[\w-]+)\)", format_link, text)


caption_labels = CaptionLabels()


def create_metadata(role: str, **fields: object) -> dict[str, object]:
    """Return the `hw_report` metadata of an output."""
    if role in ("caption", "table", "answers") and (shell := get_ipython()):
        history = shell.history_manager.input_hist_raw[1:]
        fields["ran"] = " ".join(map(hash_source, history))  # lets an export detect stale outputs
        fields["format"] = FORMAT_VERSION
    return {"role": role, **fields}
