"""Render matplotlib figures reproducibly and without cropping."""

import io
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

METADATA: dict[str, dict[str, Any]] = {"png": {"Software": None}, "svg": {"Date": None, "Creator": None}}
# A fixed salt makes the identifiers in an SVG reproducible.
RC_PARAMS: Any = {
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "svg.hashsalt": "hw_lib",
}
PADDING_INCHES = 0.04  # below the padding of a constrained layout, whose size therefore stays


def render_figure(figure: Figure, formats: list[str]) -> dict[str, bytes]:
    """Return `figure` in each of `formats`, "png" or "svg", enlarged to include artists beyond its edges."""
    engine = figure.get_layout_engine()
    if engine:
        engine.execute(figure)
    bounds = Bbox.union([figure.bbox_inches, figure.get_tightbbox().padded(PADDING_INCHES)])
    images = {}
    with rc_context(RC_PARAMS):
        figure.set_layout_engine(None)  # or savefig would repeat the layout for each format
        try:
            for name in formats:
                figure.savefig(file := io.BytesIO(), format=name, bbox_inches=bounds, metadata=METADATA[name])
                images[name] = file.getvalue()
        finally:
            figure.set_layout_engine(engine)
    return images
