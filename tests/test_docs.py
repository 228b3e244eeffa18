import dataclasses
import functools
import importlib
import inspect
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import hw_lib
from hw_lib import apprenticeship, hw09, hw13, reinforce
from hw_lib.checks.settings import format_allowed_values
from hw_lib.display import page

ROOT = Path(__file__).parents[1]
REFERENCE = (ROOT / "docs/reference.md").read_text("utf-8")
MODULES = {path.stem for path in Path(hw_lib.__file__).parent.glob("*.py")} | {"checks"}


def read_examples(*paths):
    """Return the Python code of each section, by heading."""
    sections = [section for path in paths for section in (ROOT / path).read_text("utf-8").split("\n## ")]
    return {
        section.split("\n")[0]: "\n".join(re.findall(r"```python\n(.*?)```", section, re.DOTALL))
        for section in sections
        if "```python" in section
    }


EXAMPLES = read_examples("docs/how-to.md", "docs/notebooks.md")
CHANGED_RELEASED_EXAMPLES = {
    f"released: {heading}": code
    for heading, code in read_examples("tests/released_manual.md").items()
    if code not in EXAMPLES.values()
}
ALL_EXAMPLES = EXAMPLES | CHANGED_RELEASED_EXAMPLES


@pytest.mark.parametrize("code", ALL_EXAMPLES.values(), ids=ALL_EXAMPLES)
def test_example_runs_alone_and_its_claims_hold(code, monkeypatch):
    outputs = []
    monkeypatch.setattr(page, "_display_output", lambda _, metadata: outputs.append(metadata["hw_report"]))
    exec(code, {})
    assert bool(outputs) == ("page." in code)
    assert not any("failed" in metadata for metadata in outputs)


def test_third_sheet_runs_in_new_kernel():
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(EXAMPLES["Start a third sheet"])])
    answers = NotebookClient(notebook).execute().cells[0].outputs[-1].data["text/markdown"]
    assert "how long does the pole stand" in answers


@pytest.mark.parametrize("module", [hw09, hw13, reinforce])
def test_reference_and_docstring_describe_every_setting(module):
    for field in dataclasses.fields(module.Settings):
        row = f"| {field.name} | {field.default!r} | {format_allowed_values(field)} | {field.doc} |"
        assert row.replace("`", "") in REFERENCE.replace("`", "")
        assert re.search(rf"\n{field.name} : .*\n    {re.escape(field.doc)}", module.Settings.__doc__)


def resolve_name(dotted_name):
    module, *attributes = dotted_name.split(".")
    return functools.reduce(getattr, attributes, importlib.import_module(f"hw_lib.{module}"))


def test_every_name_in_reference_exists():
    names = set(re.findall(r"`([a-z]\w*)\.([\w.]*\w)", REFERENCE))
    assert len(names) > 100
    result_classes = {"result": apprenticeship.Result, "run": hw13.Run}
    for owner, name in names:
        if cls := result_classes.get(owner):
            assert hasattr(cls, name) or name in cls.__dataclass_fields__, name
        else:
            assert owner in MODULES, f"{owner}.{name}"
            resolve_name(f"{owner}.{name}")


def test_docstring_of_each_documented_call_names_its_parameters():
    calls = set(re.findall(r"`((\w+)\.[\w.]+)\(", REFERENCE))
    assert len(calls) > 40
    for name, module in calls:
        if module in MODULES:
            call = resolve_name(name)
            parameters = set(inspect.signature(call).parameters) - {"self"}
            assert parameters <= set(re.findall(r"\w+", call.__doc__)), name


def get_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "path", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name
)
def test_link_targets_exist(path):
    for file_name, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?", path.read_text("utf-8")):
        target = path.parent / file_name
        assert target.exists()
        assert not anchor or anchor in get_anchors(target)
