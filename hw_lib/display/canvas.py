"""An explorer's two plots. Rendering text is slow, so unchanged legends and axes are cached as pixels."""

import io
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from PIL import Image

from hw_lib import parallel
from hw_lib.display import style

HEIGHT = 1.9  # inches
DPI = 150
FONT_SIZE = 8  # points. The margins are fixed, so no text size or padding may come from `rcParams`.


class Canvas(FigureCanvasAgg):
    """Renders in layers: the background with the legends, each of the four axes, and the data."""

    def __init__(self) -> None:
        super().__init__(_create_figure())
        margins = {"left": 0.095, "right": 0.98, "bottom": 0.2, "top": 0.87, "wspace": 0.3}
        self.panels = self.figure.subplots(1, 2, gridspec_kw=margins)
        self._layers: list[tuple[object, Any]] = []  # each layer's key, and the pixels up to that layer
        for ax in self.panels:
            ax.tick_params(which="both", labelsize=FONT_SIZE - 0.5, pad=3.5)
            ax.tick_params(length=3)

    def clear_data(self) -> None:
        for ax in self.panels:
            for artist in _get_data_artists(ax):
                artist.remove()
            ax.relim()
            ax.set_autoscale_on(True)
            ax.set_prop_cycle(None)

    def render_png(self) -> bytes:
        for ax in self.panels:
            ax.apply_aspect()
        self._draw_layer(0, [_get_background_key(ax) for ax in self.panels], self._draw_background)
        left, right = self.panels
        for index, axis in enumerate((left.xaxis, right.xaxis, left.yaxis, right.yaxis), 1):
            self._draw_layer(index, _get_axis_key(axis), partial(self.figure.draw_artist, axis))
        for artist in _get_data_artists(left) + _get_data_artists(right):
            self.figure.draw_artist(artist)
        return _encode_png(_get_image(self))

    def _draw_layer(self, index: int, key: object, draw: Callable[[], None]) -> None:
        """Restore the layer from the cache, unless its `key` or a lower layer has changed."""
        parallel.raise_if_cancelled()
        if index < len(self._layers) and self._layers[index][0] == key:
            self.restore_region(self._layers[index][1])
            return
        draw()
        self._layers[index:] = [(key, self.copy_from_bbox(self.figure.bbox))]

    def _draw_background(self) -> None:
        for ax in self.panels:
            for artist in (*_get_data_artists(ax), ax.xaxis, ax.yaxis):
                artist.set_animated(True)  # excludes it from `draw`
            for title in ax.get_children():
                if isinstance(title, Text) and title not in ax.texts:
                    title.set_fontsize(FONT_SIZE)
        self.draw()


def finish(ax: Axes, x: str, y: str, **limits: Any) -> None:
    """Scale one of an explorer's plots to its data. The first call also sets its labels and its legend.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The left or the right plot, after the data has been plotted.
    x, y : str
        The axis labels. If `x` starts with "iteration", its ticks are integers.
    **limits
        Passed to `Axes.set`, for example ``ylim=(0, None)``.
    """
    ax.autoscale_view()
    ax.set(**limits)
    if ax.get_legend():
        return
    ax.set_xlabel(x, fontsize=FONT_SIZE, labelpad=4)
    ax.set_ylabel(y, fontsize=FONT_SIZE)
    ax.yaxis.set_label_coords(-0.18, 0.5)
    for axis, is_integer in (ax.xaxis, x.startswith("iteration")), (ax.yaxis, False):
        if axis.get_scale() == "linear":
            axis.set_major_locator(MaxNLocator(6, steps=(1, 2, 5, 10), integer=is_integer))
    _add_legend(ax)


def append_text(png: bytes, text: str) -> bytes:
    """Return a PNG that shows `text` below the image `png`."""
    canvas = FigureCanvasAgg(_create_figure())
    artist = canvas.figure.text(0.01, 0.98, text, va="top", fontsize=FONT_SIZE, wrap=True, parse_math=False)
    canvas.draw()
    text_image = _get_image(canvas)
    text_height = text_image.height - math.floor(artist.get_window_extent().y0) + 6  # with a margin

    image = Image.open(io.BytesIO(png))
    combined = Image.new("RGB", (image.width, image.height + text_height), "white")
    combined.paste(image)
    combined.paste(text_image, (0, image.height))
    return _encode_png(combined, compress_level=6)  # smaller, since it is stored in the notebook


def _create_figure() -> Figure:
    return Figure((style.WIDTH, HEIGHT), dpi=DPI, layout="none")  # type: ignore[arg-type]  # missing from the stub


def _add_legend(ax: Axes) -> None:
    """Add a legend of one row above `ax`."""
    handles, labels = ax.get_legend_handles_labels()
    options: dict[str, Any] = {"columnspacing": 0.8, "handlelength": 1.2}
    if len(labels) > 5:
        options = {"columnspacing": 0.4, "handlelength": 0.6, "handletextpad": 0.3}
    options |= {"ncols": len(labels) or 1, "fontsize": FONT_SIZE, "borderaxespad": 0.1}
    ax.legend(handles, labels, loc="lower center", bbox_to_anchor=(0.47, 1), **options)


def _get_background_key(ax: Axes) -> tuple[object, ...]:
    return ax.get_legend(), ax.get_title("left"), ax.get_title("center"), ax.get_title("right")


def _get_axis_key(axis: Axis) -> tuple[object, ...]:
    ticks = list(axis.get_majorticklocs())
    tick_labels = axis.get_major_formatter().format_ticks(ticks)
    return tuple(axis.get_view_interval()), ticks, tick_labels, axis.get_label_text()


def _get_data_artists(ax: Axes) -> list[Artist]:
    return [*ax.images, *ax.collections, *ax.patches, *ax.lines, *ax.texts]


def _get_image(canvas: FigureCanvasAgg) -> Image.Image:
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _encode_png(image: Image.Image, compress_level: int = 1) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "png", compress_level=compress_level)
    return buffer.getvalue()
