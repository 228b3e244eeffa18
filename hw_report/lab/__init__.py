"""The Jupyter Server extension, enabled by server.json, that stores explorers as images on save.

`extension.js` is its front end: it shows an explorer's controls while the kernel is alive.
"""

from typing import Any

from hw_report.stored_format import WIDGET_VIEW


def store_explorer_images(model: dict[str, Any], **_: Any) -> None:
    """Move each explorer's widget view into the output's metadata, so that its image is displayed."""
    if model.get("type") != "notebook":
        return
    for cell in model["content"]["cells"]:
        for output in cell.get("outputs", []):
            metadata = output.get("metadata", {}).get("hw_report", {})
            # JupyterLab prefers a widget to its image even without a kernel, and then shows an error.
            if metadata.get("role") == "explorer" and WIDGET_VIEW in output["data"]:
                metadata["widget"] = output["data"].pop(WIDGET_VIEW)


def _load_jupyter_server_extension(server: Any) -> None:
    """Register no hook yet: a later extension, such as jupytext, may replace the contents manager."""


async def _start_jupyter_server_extension(server: Any) -> None:
    server.contents_manager.register_pre_save_hook(store_explorer_images)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]
