"""Find the formulas and tables in Markdown by JupyterLab's rules, which are looser than pandoc's."""

import html
import re

# One character of a formula, which never spans a blank line.
_CHARACTER = r"(?:\\.|(?!\n[ \t]*\n)[^\\])"
_TOKEN = re.compile(
    rf"""
      ^[ \t>]*(?P<fence>`{{3,}}(?=[^`\n]*$)|~{{3,}}).*?(?:\n[ \t>]*(?P=fence)[`~]*[ \t]*$|\Z)
    | (?<!`)(?P<ticks>`+)(?!`)[^\n]*?[^`\n](?P=ticks)(?!`)
    | \$\$(?P<display>{_CHARACTER}*?)\$\$
    | \\\\\[(?P<brackets>{_CHARACTER}+?)\\\\\]
    | (?P<environment>\\begin\{{(?P<name>[a-zA-Z]+\*?)\}}{_CHARACTER}*?\\end\{{(?P=name)\}})
    | \$(?P<inline>(?:\\(?:text[a-z]*|mbox)\{{[^{{}}]*\}}|(?!\$|\|[ \t]*\n[ \t]*\|){_CHARACTER})++)\$
    | \\\\\((?P<parentheses>{_CHARACTER}+?)\\\\\)
    | (?P<reference>\\(?:eq)?ref\{{[^{{}}]*\}})
    | (?P<dollar>\\\\\$)
    | (?P<table>\n(?=(?P<margin>(?:\ ?>)*)[^\n]*\n(?=[^\n]*\|)[>\ \t|:]*-[-|:\ \t]*$))
    | \\. | \$\$
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
_IS_DISPLAY = {"display": True, "brackets": True, "environment": True}
_IS_DISPLAY |= {"inline": False, "parentheses": False, "reference": False}


def extract_formulas(text: str, kind: str) -> tuple[str, list[dict[str, object]]]:
    """Return `text` with formula n replaced by the placeholder U+E000 n U+E001, and the formulas."""
    formulas: list[dict[str, object]] = []

    def get_line_start(match: re.Match[str]) -> str:
        return match.string[match.string.rfind("\n", 0, match.start()) + 1 : match.start()].strip()

    def replace_token(match: re.Match[str]) -> str:
        group = match.lastgroup
        if group == "table" and not get_line_start(match).endswith("|"):  # pandoc needs a blank line first
            return f"\n{match['margin']}\n"
        if group not in _IS_DISPLAY:
            return r"\$" if group == "dollar" else match[0]
        tex, source = (html.unescape(part) if kind == "html" else part for part in (match[group], match[0]))
        if "\n" in tex and get_line_start(match).startswith(">"):
            tex = re.sub(r"\n[ \t>]*", "\n", tex)
        formulas.append({"tex": tex, "display": _IS_DISPLAY[group], "source": source})
        return f"\ue000{len(formulas)}\ue001"

    if kind == "html":  # a formula never spans an HTML tag
        return re.sub(r"(?:^|>)[^<]+", lambda node: _TOKEN.sub(replace_token, node[0]), text), formulas
    return _TOKEN.sub(replace_token, text) if kind == "markdown" else text, formulas
