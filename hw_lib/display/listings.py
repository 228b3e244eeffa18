"""The source code of functions and classes, as the report lists it."""

import ast
import inspect
import io
import re
import sys
import textwrap
import tokenize
from typing import Any

LINTER_COMMENT = re.compile(r"\s*#\s*(noqa\b|(fmt|type|ruff|pylint|pyright|pragma):)[^#]*")


def get_source(definition: Any) -> str:
    """Return the source of a function or class from a module or a notebook cell.

    A method is preceded by a line with the name of its class.
    """
    if not inspect.isclass(definition) or definition.__module__ != "__main__":
        source = textwrap.dedent(inspect.getsource(definition))
        class_name = getattr(definition, "__qualname__", "").rpartition(".")[0].rpartition(".")[2]
        return (
            f"class {class_name}:\n{textwrap.indent(source, '    ')}" if class_name.isidentifier() else source
        )
    # A class from a cell has no source file, so search the executed cells, latest first.
    for cell in reversed(sys.modules["__main__"].In):
        if start := re.search(rf"(?m)^class {definition.__name__}\b", cell):
            return "".join(inspect.getblock(cell[start.start() :].splitlines(keepends=True)))
    raise ValueError(f"cannot list the class {definition.__name__}: no cell defines it at the top level")


def format_listing(source: str) -> str:
    """Remove decorators and linter comments from `source`, and cut each docstring to its first line."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # a lambda within a longer statement
        return source.rstrip()
    lines = dict(enumerate(source.split("\n"), 1))
    removed: set[int] = set()
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT and LINTER_COMMENT.search(token.string):
            row, column = token.start
            lines[row] = (lines[row][:column] + LINTER_COMMENT.sub("", token.string)).rstrip()
            if not lines[row]:
                removed.add(row)
    for node in ast.walk(tree):
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            continue
        if node.decorator_list:
            removed.update(range(node.decorator_list[0].lineno, node.lineno))
        first, last = node.body[0].lineno, node.body[0].end_lineno or 0
        if (docstring := ast.get_docstring(node)) and last > first:
            indent = " " * node.body[0].col_offset
            lines[first] = f'{indent}"""{docstring.splitlines()[0]}"""'
            removed.update(range(first + 1, last + 1))
    return "\n".join(line for row, line in lines.items() if row not in removed).rstrip()
