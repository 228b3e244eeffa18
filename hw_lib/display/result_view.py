"""The image, text and animation below an explorer's controls: one widget, so that one message updates all."""

import base64
from pathlib import Path
from typing import Any

import anywidget
import traitlets


def _read_asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


class ResultView(anywidget.AnyWidget):
    _esm = _read_asset("player.js") + _read_asset("result_view.js")
    _css = _read_asset("explorer.css")

    status = traitlets.Enum(["running", "done", "failed"], "running").tag(sync=True)
    image_url = traitlets.Unicode().tag(sync=True)
    summary = traitlets.Unicode().tag(sync=True)
    code = traitlets.Unicode().tag(sync=True)
    animation = traitlets.Dict().tag(sync=True)
    input_states: traitlets.List[dict[str, Any]] = traitlets.List().tag(sync=True)  # as last handled

    def show_result(
        self, png: bytes, summary: str, code: str, animation: dict[str, Any], status: str
    ) -> None:
        with self.hold_sync():
            self.image_url = "data:image/png;base64," + base64.b64encode(png).decode()
            self.summary = summary
            self.code = code
            self.animation = animation
            self.status = status

    def show_error(self, message: str) -> None:
        with self.hold_sync():
            self.summary = message
            self.code = ""
            self.animation = {}
            self.status = "failed"
