"""Typeset blocks.json in the working directory, and write report.pdf and warnings.json.

This runs as a separate process, because Typst ignores Ctrl-C and never releases its memory.
"""

import json
from functools import partial
from pathlib import Path
from typing import Any

import typst

FONTS = typst.Fonts(font_paths=["fonts"])
format_string = partial(json.dumps, ensure_ascii=False)  # the escapes in stripped text are valid in Typst


def create_compiler(sources: list[str], **layout: Any) -> typst.Compiler:
    Path("layout.json").write_text(json.dumps(layout))
    Path("main.typ").write_bytes("\n\n".join(['#import "template.typ": *\n#show: paper', *sources]).encode())
    return typst.Compiler("main.typ", font_paths=FONTS)


def query_metadata(compiler: typst.Compiler, label: str) -> Any:
    return json.loads(compiler.query(label, field="value"))


def typeset_document(locations: list[str], sources: list[str]) -> None:
    characters = sorted(character for character in set("".join(sources)) if not character.isascii())
    (missing,) = query_metadata(create_compiler([], characters=characters), "<missing-glyphs>")
    replacements, located_sources, is_first = dict.fromkeys(map(ord, missing), "☒"), [], True
    for location, original in zip(locations, sources, strict=True):
        source = original.translate(replacements)
        if source != original:
            examples, code_point = "".join(missing[:12]), f"U+{ord(missing[0]):04X}"
            source += f'\n\n#missing-glyphs("{examples}", "{code_point}", {json.dumps(is_first)})'
            is_first = False
        located_sources.append(f"#current-cell.update({format_string(location)})\n\n{source}")
    # In the first pass all figures float. Those that stay on their page are set in place in the second.
    (fits_in_place,) = query_metadata(create_compiler(located_sources), "<fits-in-place>")
    compiler = create_compiler(located_sources, fits=fits_in_place)
    compiler.compile(output="report.pdf", pdf_tags=False)
    Path("warnings.json").write_text(json.dumps(query_metadata(compiler, "<warning>")))


def replace_if_invalid(source: str, text: str) -> str:
    """Return `source` if Typst compiles it, and otherwise a warning box with `text`."""
    try:
        create_compiler([source]).compile(pdf_tags=False)
    except RuntimeError as error:
        cause = str(error).splitlines()[0].rpartition("document: ")[2]
        return f"#layout-failure({format_string(cause)}, {format_string(text)})"
    return source


if __name__ == "__main__":
    locations, sources, texts = map(list, zip(*json.loads(Path("blocks.json").read_bytes()), strict=True))
    try:
        typeset_document(locations, sources)
    except RuntimeError:
        typeset_document(locations, list(map(replace_if_invalid, sources, texts, strict=True)))
