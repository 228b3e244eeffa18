r"""Number a notebook's figures, tables and equations in reading order, and fill in the references to them.

<a id="fig-name"></a>A caption     becomes    <a id="fig-name"></a>**Figure 9.4.** A caption
<a id="eq-name"></a>$$x$$          becomes    <a id="eq-name"></a>$$x \tag{9.7}$$
[](#fig-name) and [](#eq-name)     become     [Figure 9.4](#fig-name) and [(9.7)](#eq-name)

The notebook's metadata lists the generated numbers. Only those numbers are ever replaced.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from nbformat import NotebookNode

from hw_report.cells import get_report_metadata, get_tags
from hw_report.excluded_cells import BLOCK_PARSER, HIDDEN_INPUT_TAGS, find_omitted_cells, get_print_order
from hw_report.stored_format import LABEL_WORDS, get_anchor_kind

type Match = re.Match[str]

LOCATION = "cell {}, which is not printed: {}"
LABEL = re.compile(r"((Figure |Table )?\(?[\d?]+(\.[\d?]+)*\)?)?")  # a generated label, or the empty string

VERBATIM = r"(?P<ticks>`+)(?:(?!\n\s*\n).)+?(?P=ticks)|<!--.*?-->|<(?P<tag>pre|code)\b.*?</(?P=tag)>"
ANCHOR = r"""<a\s(?:[^<>]*\s)?(?:id|name)=["']?(?P<{group}>(?:{kinds})-[\w-]+)["']?(?:\s[^<>]*)?></a>"""
CAPTION = rf"""(?P<anchor>{ANCHOR.format(group="caption", kinds="fig|tab")})
    (?:(?P<gap>\s*[*_]*)(?P<word>Figure|Fig\.|Table)
       (?:\ (?P<number>(?:[A-Z]\.?)?[\d?]+(?:[.-][\d?]+)*[a-z]?)|(?=\.?\*\*)))?"""
EQUATION = rf"""(?P<lead>{ANCHOR.format(group="equation", kinds="eq")}[\s>]*)
    (?P<tex>\$\$(?:(?!\n\s*\n).)+?(?=\$\$)
    | \\begin\{{(?P<environment>(?:equation|align|alignat|flalign|gather|multline|eqnarray)\*?)\}}
      .+?(?=\\end\{{(?P=environment)\}}))"""
LINK = r"(?<![\\!])\[(?P<text>[^][]*)\]\(#(?P<name>(?:fig|tab|eq)-[\w-]+)\)"
TARGET = re.compile(f"{VERBATIM}|{CAPTION}|{EQUATION}", re.DOTALL | re.VERBOSE)
REFERENCE = re.compile(f"{VERBATIM}|{LINK}", re.DOTALL)
OTHER_ANCHOR = re.compile(r"""\b(?:id|name)=["']?([\w-]+)""")
SHOW_CALL_NAME = re.compile(r"""(?s)\bshow\(.*?["']([\w-]+)["']\s*,""")
TAG = re.compile(r"\\tag(?P<star>\*?) ?\{(?P<text>(?:[^{}]|\{[^{}]*\})*)\}")
TEX_COMMENT = re.compile(r"(\\.)|%.*")


@dataclass
class Markdown:
    """The Markdown of a cell, or of an output of `page`."""

    cell_number: int
    container: dict[str, Any]
    key: str
    omission_reason: str  # empty if the PDF prints the text
    metadata: dict[str, Any] | None = None  # the hw_report metadata of an output

    def __str__(self) -> str:
        return self.container[self.key]

    @property
    def is_caption(self) -> bool:
        """Whether `page.show` wrote the text, which then starts with a number from the kernel."""
        return self.metadata is not None and self.metadata.get("role") in ("caption", "table")

    def find_matches(self, pattern: re.Pattern[str]) -> Iterator[Match]:
        for prose, _ in _split_code_blocks(str(self)):
            yield from pattern.finditer(prose)

    def replace_matches(self, pattern: re.Pattern[str], replace: Callable[[Markdown, Match], str]) -> None:
        parts = []
        for prose, code in _split_code_blocks(str(self)):
            parts += [pattern.sub(lambda match: replace(self, match), prose), code]
        self.container[self.key] = "".join(parts)


def renumber_notebook(notebook: NotebookNode) -> list[str]:
    """Number `notebook` in place if it uses `page`, and return the problems in its printed text.

    Text that the PDF omits is numbered last, so that the printed numbers have no gaps.
    """
    texts = _collect_texts(notebook)
    has_captions = any(text.metadata is not None and '<a id="' in str(text) for text in texts)
    if not _get_number_prefix(notebook) and not has_captions:
        return []
    upgrade_metadata(notebook)
    numbering = Numbering(notebook, texts)
    for text in texts:
        text.replace_matches(TARGET, numbering.number_target)
    for text in texts:
        text.replace_matches(REFERENCE, numbering.resolve_reference)
    references = [f"{name} {label}" for name, label in numbering.labels.items()]
    metadata = notebook.metadata.setdefault("hw_report", {})
    metadata.update(numbers=numbering.auto_numbers, references=references)
    return list(dict.fromkeys(numbering.problems))


def upgrade_metadata(notebook: NotebookNode) -> None:
    """If the metadata lacks `numbers` (formats 1 to 3), infer the generated numbers from the outputs."""
    if "numbers" in get_report_metadata(notebook):
        return
    texts, prefix = _collect_texts(notebook), _get_number_prefix(notebook)
    is_legacy = any(text.is_caption and text.metadata and "format" not in text.metadata for text in texts)

    # Those formats count from 1, so a higher number, or one of another sheet, was typed by the user.
    stored = [pair for text in texts for match in text.find_matches(TARGET) for pair in _list_numbers(match)]
    counts = Counter(get_anchor_kind(name) for name, _ in stored)
    counts["eq"] = sum(len(TAG.findall(str(text))) for text in texts)
    counted = {(kind, f"{prefix}{n + 1}") for kind in counts for n in range(counts[kind] if is_legacy else 0)}
    numbers = [f"{name} {number}" for name, number in stored if (get_anchor_kind(name), number) in counted]

    # Links with this sheet's labels count as generated, even after Run All has replaced the outputs.
    sheet_label = re.compile(rf"(Figure|Table) {re.escape(prefix)}\d+|\({re.escape(prefix)}\d+\)")
    references = []
    for link in (link for text in texts for link in text.find_matches(REFERENCE) if link["name"]):
        if sheet_label.fullmatch(link["text"]) or (is_legacy and _is_label(link)):
            references.append(f"{link['name']} {link['text']}")
    if numbers or references:
        notebook.metadata.setdefault("hw_report", {}).update(numbers=numbers, references=references)


class Numbering:
    """The state of one pass: `number_target` for each anchor, then `resolve_reference` for each link."""

    def __init__(self, notebook: NotebookNode, texts: list[Markdown]) -> None:
        self.prefix, self.code = _get_number_prefix(notebook), _join_code(notebook)
        self.metadata = get_report_metadata(notebook)
        self.counts: Counter[str] = Counter()
        self.auto_numbers: list[str] = []  # "eq-motion 9.1"
        self.labels: dict[str, str] = {}  # "fig-sweep": "Figure 9.4"
        self.problems: list[str] = []
        self.omitted: dict[str, str] = {}  # the location of each anchor that the PDF omits
        # A skipped cell may have no output, so its figures and tables are known only from its code.
        for index, reason in find_omitted_cells(notebook).items():
            for name in SHOW_CALL_NAME.findall(notebook.cells[index].source):
                self.omitted[f"fig-{name}"] = self.omitted[f"tab-{name}"] = LOCATION.format(index + 1, reason)

        unanchored = "\n".join(TARGET.sub("", str(text)) for text in texts)
        self.other_anchors = OTHER_ANCHOR.findall(unanchored)
        self.manual_numbers = {("eq", tag["text"]) for tag in TAG.finditer(unanchored)}
        for text in texts:
            for match in text.find_matches(TARGET):
                for name, number in _list_numbers(match):
                    if not self._is_generated_number(text, match, name, number):
                        self.manual_numbers.add((get_anchor_kind(name), number))

    def number_target(self, text: Markdown, match: Match) -> str:
        if match["caption"]:
            return self._number_caption(text, match)
        if match["equation"]:
            return match["lead"] + self._number_equation(text, match)
        return match[0]

    def resolve_reference(self, text: Markdown, link: Match) -> str:
        name, link_text = link["name"], link["text"]
        if not name:
            return link[0]
        label = self.labels.get(name)
        is_generated, problem = self._is_generated_reference(text, link), ""
        if name in self.omitted and not text.omission_reason:
            label, problem = None, f"a reference points to #{name} in {self.omitted[name]}."
        elif not label and name not in self.other_anchors:
            problem = f"a reference points to #{name}, but nothing has that name."
        elif not label and is_generated:
            position = "directly before the $$" if get_anchor_kind(name) == "eq" else "before the caption"
            problem = f'#{name} has no number. To give it one, put <a id="{name}"></a> {position}.'
        elif label and not is_generated and _is_label(link) and _get_number(link_text) != _get_number(label):
            problem = f"a reference says {link_text}, but #{name} is {label}. Write [](#{name})."
        self._add_problem(text, problem)
        return f"[{label or '??'}](#{name})" if is_generated else link[0]

    def _is_generated_number(self, text: Markdown, match: Match, name: str, number: str) -> bool:
        if not number or "?" in number or (text.is_caption and match.start() == 0):
            return True
        return f"{name} {number}" in self.metadata.get("numbers", [])

    def _is_generated_reference(self, text: Markdown, link: Match) -> bool:
        """Return whether the link text is empty, or was filled in by an earlier pass or by the kernel."""
        name, link_text = link["name"], link["text"]
        if f"{name} {link_text}" in self.metadata.get("references", []):
            return True
        if not link_text or ("?" in link_text and LABEL.fullmatch(link_text)):
            return True
        is_computed = text.metadata is not None and link[0] not in self.code
        return is_computed and bool(link_text in LABEL_WORDS.values() or LABEL.fullmatch(link_text))

    def _generate_number(self, name: str) -> str:
        """Return the next number that the user has not typed."""
        kind = get_anchor_kind(name)
        while True:
            self.counts[kind] += 1
            number = f"{self.prefix}{self.counts[kind]}"
            if (kind, number) not in self.manual_numbers:
                self.auto_numbers.append(f"{name} {number}")
                return number

    def _number_caption(self, text: Markdown, match: Match) -> str:
        name = match["caption"]
        if not self._is_generated_number(text, match, name, match["number"]):
            self._define_label(text, name, f"{match['word']} {match['number']}")
            return match[0]
        label = f"{LABEL_WORDS[get_anchor_kind(name)]} {self._generate_number(name)}"
        self._define_label(text, name, label)
        return match["anchor"] + (match["gap"] + label if match["word"] else f"**{label}.** ")

    def _number_equation(self, text: Markdown, match: Match) -> str:
        name, tex = match["equation"], match["tex"]
        uncommented = _blank_comments(tex)
        if r"\tag" not in uncommented:
            end, number = len(uncommented.rstrip()), self._generate_number(name)
            self._define_label(text, name, f"({number})")
            return rf"{tex[:end]} \tag{{{number}}}{tex[end:]}"
        parts, labels, position = [], [], 0
        for tag in TAG.finditer(uncommented):
            start, end = tag.span("text")
            number = tex[start:end]
            if not tag["star"] and self._is_generated_number(text, match, name, number):
                number = self._generate_number(name)
            parts += [tex[position:start], number]
            labels.append(number if tag["star"] else f"({number})")
            position = end
        self._define_label(text, name, labels[0] if labels else "??")
        return "".join(parts) + tex[position:]

    def _define_label(self, text: Markdown, name: str, label: str) -> None:
        if not text.omission_reason:
            self.omitted.pop(name, None)
        elif name not in self.labels:
            self.omitted[name] = LOCATION.format(text.cell_number, text.omission_reason)
        if (first_label := self.labels.setdefault(name, label)) != label:
            self._add_problem(text, f"{first_label} and {label} are both named {name}. Rename one.")

    def _add_problem(self, text: Markdown, problem: str) -> None:
        if problem and not text.omission_reason:
            self.problems.append(f"cell {text.cell_number}: {problem}")


def _is_label(link: Match) -> bool:
    is_tag = get_anchor_kind(link["name"]) == "eq" and re.fullmatch(r"\(\S+\)", link["text"])
    return bool(is_tag or LABEL.fullmatch(link["text"]))


def _get_number(label: str) -> str:
    """Return 9.4 for "Figure 9.4" and for "(9.4)"."""
    return label.rpartition(" ")[2].strip("()")


def _list_numbers(match: Match) -> list[tuple[str, str]]:
    """Return the anchor name with each current number of a caption or an equation."""
    if match["caption"]:
        return [(match["caption"], match["number"] or "")]
    tags = TAG.finditer(_blank_comments(match["tex"] or ""))
    return [(match["equation"], tag["text"]) for tag in tags]


def _blank_comments(tex: str) -> str:
    """Replace TeX comments by spaces, which preserves all offsets."""
    return TEX_COMMENT.sub(lambda match: match[1] or " " * len(match[0]), tex)


def _join_code(notebook: NotebookNode) -> str:
    return "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")


def _get_number_prefix(notebook: NotebookNode) -> str:
    """Return "9." if the notebook calls `page.new_sheet(9)`, and otherwise the empty string."""
    code = _join_code(notebook)
    modules = "|".join([r"(?:\w+\.)*page", *re.findall(r"\bpage as (\w+)", code)])
    call = re.search(rf"(?m)^(?:(?:{modules})\.)?new_sheet\((?:number=)?(\d+)\)", code)
    return f"{call[1]}." if call else ""


def _split_code_blocks(text: str) -> Iterator[tuple[str, str]]:
    """Yield each run of prose with the fenced or indented code block that follows it."""
    lines, position = re.split(r"(?<=\n)|(?<=\r)(?!\n)", text), 0
    for token in BLOCK_PARSER.parse(text):
        if token.type in ("fence", "code_block") and token.map:
            start, end = token.map
            yield "".join(lines[position:start]), "".join(lines[start:end])
            position = end
    yield "".join(lines[position:]), ""


def _collect_texts(notebook: NotebookNode) -> list[Markdown]:
    """Return the printed texts in print order, followed by the omitted ones."""
    texts, omitted = [], find_omitted_cells(notebook)
    for index in get_print_order(notebook):
        cell = notebook.cells[index]
        tags = get_tags(cell) & (HIDDEN_INPUT_TAGS if cell.cell_type == "markdown" else {"remove-output"})
        reason = omitted.get(index, f"it is tagged {min(tags)}" if tags else "")
        if cell.cell_type == "markdown":
            texts.append(Markdown(index + 1, cell, "source", reason))
        for output in cell.get("outputs", []):
            metadata = output.get("metadata", {}).get("hw_report")
            if metadata is not None and "text/markdown" in output["data"]:
                texts.append(Markdown(index + 1, output["data"], "text/markdown", reason, metadata))
    return sorted(texts, key=lambda text: bool(text.omission_reason))
