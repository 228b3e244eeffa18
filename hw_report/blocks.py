"""Flatten a notebook into the blocks that the PDF shows: prose, code, plain text and images."""

import json
import re
from base64 import b64decode
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

from nbformat import NotebookNode

from hw_report import excluded_cells
from hw_report.cells import get_report_metadata, get_tags, iter_cells, wrap_errors
from hw_report.stale_outputs import diagnose_outputs
from hw_report.stored_format import WIDGET_VIEW

WIDGET_STATE = "application/vnd.jupyter.widget-state+json"
CORE_WIDGET_MODULES = "@jupyter-widgets/controls", "@jupyter-widgets/output"
RERUN_HINT = "Restart the kernel and run all cells, wait for the last one, save, and export again"
MISSING_STATE = "a widget whose state was not saved. hw-report runs it and prints it"
WIDGET_REPR = re.compile(r"\w+\(children=\(")  # all that formats 1 to 3 store of a widget
IMAGE_SUFFIXES = {"image/svg+xml": "svg", "image/png": "png", "image/jpeg": "jpg", "image/gif": "gif"}
IMAGE_SUFFIXES |= {"image/webp": "webp", "application/pdf": "pdf"}
TEXT_KINDS = {"text/markdown": "markdown", "text/html": "html", "text/latex": "markdown"}
ANSI_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")
CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ufe0e\ufe0f\ufeff]")


@dataclass
class Block:
    kind: str  # markdown, html, code, plain, unprintable, stale, warning, or the file suffix of an image
    text: str = ""
    image: bytes = b""
    width: str = ""  # of an image, in CSS pixels
    role: str = ""
    name: str = ""
    location: str = ""
    attachments: dict[str, Any] = field(default_factory=dict)
    linked_images: list[str] = field(default_factory=list)  # set by pandoc.convert_blocks
    typst: str = ""  # set by pandoc.convert_blocks


def extract_blocks(path: Path, notebook: NotebookNode, hidden: Collection[str]) -> list[Block]:
    """Return the blocks in print order. `hidden` has output roles and `exporter.EXCLUDABLE_PARTS`."""
    cells = list(iter_cells(path, notebook))
    with wrap_errors(path.name):
        widgets = notebook.metadata.get("widgets", {}).get(WIDGET_STATE, {})
        models = widgets.get("state", widgets)  # Colab omits one level
        omitted, notices = excluded_cells.find_omitted_cells(notebook), list(diagnose_outputs(notebook))
    by_cell: list[list[Block]] = []
    for index, (location, cell, tags) in enumerate(cells):
        with wrap_errors(location):
            blocks = [] if excluded_cells.SKIPPED_APPENDIX_TAG in tags else list(_convert_failures(cell))
            if index not in omitted:
                blocks += _convert_cell(cell, hidden, models)
            for block in blocks:
                block.location, block.text = location, strip_control_characters(block.text)
        visible = [block for block in blocks if block.image or block.text.strip()]
        by_cell.append([block for block in visible if block.role not in hidden])
        if any(block.role == "answers" for block in by_cell[-1]):  # it repeats the failed premises on page 1
            by_cell = [[block for block in earlier if block.role != "premise"] for earlier in by_cell]
    blocks = [block for index in excluded_cells.get_print_order(notebook) for block in by_cell[index]]
    for kind, message in notices:
        text = strip_control_characters(f"{message}. {RERUN_HINT}")
        blocks.append(Block(kind, text, role="notice", location=path.name))
    return blocks


def strip_control_characters(text: str) -> str:
    return CONTROL_CHARACTER.sub("", re.sub(r"\r\n?", "\n", ANSI_ESCAPE.sub("", text)))


def merge_streams(outputs: list[Any]) -> list[Any]:
    """Merge adjacent outputs of one stream, since the kernel splits them depending on timing."""
    merged: list[Any] = []
    for output in outputs:
        if output["output_type"] == "stream" and merged and merged[-1].get("name") == output["name"]:
            merged[-1] = NotebookNode(output, text=merged[-1]["text"] + output["text"])
        else:
            merged.append(output)
    return merged


def decode_image(mime_type: str, data: str) -> bytes:
    return data.encode() if mime_type == "image/svg+xml" and "<" in data else b64decode(data)


def _convert_failures(cell: NotebookNode) -> Iterator[Block]:
    """Yield a warning for each failed condition. The last of a premise ends with its advice."""
    for metadata in map(get_report_metadata, cell.get("outputs", [])):
        subject = metadata["role"] if metadata.get("role") in ("premise", "claim") else "finding"
        messages = [f"a {subject} fails. It is not true that {each}" for each in metadata.get("failed", [])]
        if messages and metadata.get("advice"):
            messages[-1] += ". " + " ".join(metadata["advice"].split()).removesuffix(".")
        yield from (Block("warning", message) for message in messages)


def _convert_cell(cell: NotebookNode, hidden: Collection[str], models: Any) -> Iterator[Block]:
    tags = get_tags(cell)
    part = {"code": "code_cell", "markdown": "markdown"}.get(cell.cell_type, "raw")
    if part in hidden:
        return
    is_removed = cell.metadata.get("transient", {}).get("remove_source")  # by nbconvert's remove_input_tags
    is_hidden = tags & excluded_cells.HIDDEN_INPUT_TAGS or (part == "code_cell" and "input" in hidden)
    if not (is_removed or is_hidden):
        kind = "plain" if part == "raw" else cell.cell_type
        yield Block(kind, cell.source, attachments=cell.get("attachments") or {})
    if "remove-output" not in tags and "output" not in hidden:
        for output in merge_streams(cell.get("outputs", [])):
            yield from _convert_output(output, models)


def _convert_output(output: dict[str, Any], models: dict[str, Any]) -> Iterator[Block]:
    data, metadata = output.get("data", {}), get_report_metadata(output)
    role, plain = str(metadata.get("role", "")), data.get("text/plain", "")
    if role in ("withheld", "claim"):  # notices for the screen
        return
    if output["output_type"] == "stream":
        yield Block("plain", _emulate_terminal(output["text"]))
    elif output["output_type"] == "error":
        yield Block("plain", "\n".join(output["traceback"]) or f"{output['ename']}: {output['evalue']}")
    elif mime := next((mime for mime in IMAGE_SUFFIXES if mime in data), None):
        width = "100%" if role == "figure" else str(output.get("metadata", {}).get(mime, {}).get("width", ""))
        image, name = decode_image(mime, data[mime]), str(metadata.get("name", ""))
        yield Block(IMAGE_SUFFIXES[mime], image=image, width=width, role=role, name=name)
    elif WIDGET_VIEW in data:
        yield from _convert_widget(data[WIDGET_VIEW]["model_id"], models)
    elif mime := next((mime for mime in TEXT_KINDS if mime in data), None):
        yield Block(TEXT_KINDS[mime], data[mime], role=role)
    elif role == "widget" or WIDGET_REPR.match(plain):
        yield Block("unprintable", MISSING_STATE)
    elif "application/json" in data:
        yield Block("plain", json.dumps(data["application/json"], indent=2, ensure_ascii=False))
    elif (others := sorted(data.keys() - {"text/plain"})) and plain[:1] in ("", "<"):  # <Chart object>
        yield Block("unprintable", f"an output of type {others[0]}, which needs a browser")
    else:
        yield Block("plain", plain)


def _convert_widget(model_id: str, models: dict[str, Any]) -> Iterator[Block]:
    """Yield the outputs and images of a widget, and the values of its controls."""
    model = models.get(model_id.removeprefix("IPY_MODEL_"))
    if not model:
        yield Block("unprintable", MISSING_STATE)
        return
    state, name = model["state"], model["model_name"]
    titles = dict(enumerate(state.get("titles", [])))  # of a Tab or an Accordion
    for child_index, child in enumerate(state.get("children", [])):
        yield Block("plain", titles.get(child_index) or "")
        yield from _convert_widget(child, models)
    for output in merge_streams(state.get("outputs", [])):
        yield from _convert_output(output, models)
    if model["model_module"] not in CORE_WIDGET_MODULES or name in ("VideoModel", "AudioModel"):
        yield Block("unprintable", f"the widget {name.removesuffix('Model')}, which needs a browser")
    elif name == "ImageModel":
        yield from (Block("image", image=b64decode(buffer["data"])) for buffer in model.get("buffers", []))
    elif name != "PasswordModel":
        value, index = state.get("value", ""), state.get("index")
        if "_options_labels" in state and index is not None:
            indices = index if isinstance(index, list) else [index]
            value = ", ".join(state["_options_labels"][each] for each in indices)
        label = f"{state.get('description', '')} {value}".strip()
        yield Block("html" if name.startswith("HTML") else "plain", label)


def _emulate_terminal(text: str) -> str:
    """Apply the carriage returns and backspaces in `text`, as in a progress bar."""
    text, erased_count = ANSI_ESCAPE.sub("", text), 1
    while erased_count:
        text, erased_count = re.subn("[^\b\r\n]\b", "", text)
    lines = (line.split("\r") for line in text.split("\n"))
    return "\n".join(reduce(lambda old, new: new + old[len(new) :], parts) for parts in lines)
