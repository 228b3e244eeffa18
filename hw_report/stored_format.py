"""Constants of the stored notebook format. The kernel imports this module, so it has no dependencies."""

from zlib import crc32

FORMAT_VERSION = 4  # stored with each caption; formats 1 to 3 store no version
LABEL_WORDS = {"fig": "Figure", "tab": "Table", "eq": "Equation"}
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def get_anchor_kind(anchor: str) -> str:
    """Return the prefix of an anchor name: fig, tab or eq."""
    return anchor.partition("-")[0]


def hash_source(source: str) -> str:
    """Return a checksum of a cell's source that ignores line endings and surrounding whitespace."""
    return f"{crc32(repr(source.strip().splitlines()).encode()):x}"
