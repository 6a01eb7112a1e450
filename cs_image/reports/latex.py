"""Render tables as LaTeX that needs only booktabs and graphicx, and compiles with any cell text."""

import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from cs_image.reports.table import TextTable
from cs_image.reports.text import replace_unprintable

_REPLACEMENTS = {
    "#": r"\#",
    "%": r"\%",
    "&": r"\&",
    "_": r"\_",
    # Math mode has these in every font encoding, and needs no bitmap font for them.
    "\\": r"$\backslash$",
    "$": r"$\mathdollar$",
    "{": r"$\{$",
    "}": r"$\}$",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    '"': r"\texttt{\char34}",
    "–": "--",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "ł": r"\l{}",
    "Ł": r"\L{}",
    # The \\ that ends the previous row would take these as its optional arguments.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    # These form ligatures with a following backtick.
    "!": "!{}",
    "?": "?{}",
}
_LIGATURE_CHARACTERS = "-'`,"  # Each forms a ligature with a repetition of itself.
_ACCENT_COMMANDS = {
    "\N{COMBINING GRAVE ACCENT}": r"\`",
    "\N{COMBINING ACUTE ACCENT}": r"\'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": r"\^",
    "\N{COMBINING TILDE}": r"\~",
    "\N{COMBINING MACRON}": r"\=",
    "\N{COMBINING BREVE}": r"\u",
    "\N{COMBINING DOT ABOVE}": r"\.",
    "\N{COMBINING DIAERESIS}": r"\"",
    "\N{COMBINING RING ABOVE}": r"\r",
    "\N{COMBINING CARON}": r"\v",
    "\N{COMBINING CEDILLA}": r"\c",
}
_MAX_PENDING_FLOATS = 12  # LaTeX fails with "Too many unprocessed floats" without a \clearpage.
_MAX_HEADER_WIDTH = 12  # About twice the width of a number. Longer headers wrap at spaces.
_PREAMBLE_COMMENT = "% Written by csimage. Put \\usepackage{booktabs,graphicx} in your preamble.\n"
_SHRINK_TO_LINE_WIDTH = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def escape_latex(text: str) -> str:
    """Return ASCII LaTeX for `text`. Characters that the default fonts lack become code points."""
    characters = unicodedata.normalize("NFC", replace_unprintable(text))
    parts = []
    for character, next_character in zip_longest(characters, characters[1:]):
        parts.append(_escape_character(character))
        if character == next_character and character in _LIGATURE_CHARACTERS:
            parts.append(r"\kern0pt{}")
    return "".join(parts)


def render_tables(tables: Sequence[TextTable], label: str, notes: Sequence[str] = ()) -> str:
    """Render each table as a float that shrinks to the line width, with `notes` below it."""
    floats = []
    for number, table in enumerate(tables, 1):
        table_label = label if number == 1 else f"{label}-{number}"
        lines = [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{escape_latex(table.caption)}}}",
            rf"\label{{{table_label}}}",
            r"\smallskip",
            _SHRINK_TO_LINE_WIDTH,
            *_render_tabular(table),
            "}",
            *_render_notes(notes),
            r"\end{table}",
        ]
        if number % _MAX_PENDING_FLOATS == 0:
            lines.append(r"\clearpage")
        floats.append("".join(f"{line}\n" for line in lines))
    return _PREAMBLE_COMMENT + "\n".join(floats)


def _escape_character(character: str) -> str:
    if character in _REPLACEMENTS:
        return _REPLACEMENTS[character]
    if character.isascii():
        return character
    decomposed = unicodedata.normalize("NFD", character)
    base, accent = decomposed[0], decomposed[1:]
    if base.isascii() and base.isalpha() and accent in _ACCENT_COMMANDS:
        return f"{_ACCENT_COMMANDS[accent]}{{{base}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"


def _render_notes(notes: Sequence[str]) -> list[str]:
    if not notes:
        return []
    return [r"\par\smallskip{\footnotesize\raggedright", *map(escape_latex, notes), r"\par}"]


def _render_tabular(table: TextTable) -> Iterator[str]:
    column_count = len(table.header)
    alignment = "l" * table.label_column_count + "r" * (column_count - table.label_column_count)
    yield rf"\begin{{tabular}}{{{alignment}}}"
    yield r"\toprule"
    if table.spans:
        yield from _render_spans(table)
    yield _join_cells([_render_header_cell(title) for title in table.header])
    sections = table.sections or {}
    for row_index, row in enumerate(table.rows):
        if row_index == 0 or row_index in sections:
            yield r"\midrule"
        if row_index in sections:
            title = escape_latex(sections[row_index])
            yield _join_cells([rf"\multicolumn{{{column_count}}}{{l}}{{\textit{{{title}}}}}"])
        cells = [
            rf"\textbf{{{cell}}}" if (row_index, column) in table.bold else cell
            for column, cell in enumerate(map(escape_latex, row))
        ]
        yield _join_cells(cells)
    yield r"\bottomrule"
    yield r"\end{tabular}%"


def _render_spans(table: TextTable) -> list[str]:
    """Return the row of column-group titles, and the rules under them."""
    cells = [""] * table.label_column_count
    rules = ""
    last_column = table.label_column_count
    for title, column_count in table.spans:
        cells.append(rf"\multicolumn{{{column_count}}}{{c}}{{{escape_latex(title)}}}")
        rules += rf"\cmidrule(lr){{{last_column + 1}-{last_column + column_count}}}"
        last_column += column_count
    return [_join_cells(cells), rules]


def _render_header_cell(title: str) -> str:
    lines = textwrap.wrap(title, _MAX_HEADER_WIDTH, break_long_words=False, break_on_hyphens=False)
    contents = r" \\ ".join(map(escape_latex, lines))
    return rf"\shortstack[r]{{{contents}}}" if len(lines) > 1 else contents


def _join_cells(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
