"""Lays tables out as Markdown and as LaTeX."""

import html
import re
from collections.abc import Iterable
from itertools import groupby, zip_longest

from sketchlab.report.cells import TableLine, TextTable

_GREEK = {"α": "alpha", "β": "beta", "γ": "gamma", "λ": "lambda", "μ": "mu", "σ": "sigma", "Δ": "Delta"}
_REPLACEMENTS = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # at the start of a row, they would be read as options of \\
    **{char: f"$\\{name}$" for char, name in _GREEK.items()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "–": r"\textendash{}",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
}
_FONTS = ("DejaVu Sans", "Arial Unicode MS")
_EAST_ASIAN_FONTS = ("Microsoft YaHei", "Hiragino Sans", "IPAexGothic", "Noto Sans CJK JP")
_FIRST_EAST_ASIAN = "\u2e80"

_PREAMBLE = r"""% Compiles as it is with pdflatex, xelatex or lualatex. Names in other scripts need xelatex or
% lualatex, and a font that has them; pdflatex prints their code points instead.
% For a paper, load booktabs and graphicx, then copy a table environment, or load docmute too and \input this file.
\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx,iftex}
\pagestyle{empty}"""


def markdown(tables: list[TextTable]) -> str:
    return "\n".join(map(_markdown_table, tables))


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]|$~]", r"\\\g<0>", html.escape(text, quote=False))


def _markdown_table(table: TextTable) -> str:
    rows = [
        _markdown_row(map(_markdown_text, table.header)),
        _markdown_row(["---", *["---:"] * (len(table.header) - 2), "---"]),
    ]
    for heading, lines in table.sections:
        if heading:
            rows.append(_markdown_row([f"**{_markdown_text(heading.strip())}**", *[""] * (len(table.header) - 1)]))
        rows += [_markdown_row([_markdown_text(line.name), *map("<br>".join, line.cells[1:])]) for line in lines]
    return "\n".join([f"## {_markdown_text(table.title)}", "", *rows, "", *map(_markdown_text, table.notes), ""])


def _markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def latex(tables: list[TextTable]) -> str:
    """A small document that compiles as it is, around tables that can be copied out of it."""
    body = "\n\n\\clearpage\n\n".join(map(_latex_table, tables))
    if any(map(_needs_a_font, body)):
        body = "\\providecommand{\\otherscript}[1]{#1}\n" + body
    return "\n".join([_PREAMBLE, *_font_setup(body), r"\begin{document}", "", body, "", r"\end{document}", ""])


def _latex_text(text: str) -> str:
    parts = []
    for foreign, chars in groupby(text, _needs_a_font):
        part = "".join(_REPLACEMENTS.get(char, char) for char in chars)
        parts.append(rf"\otherscript{{{part}}}" if foreign else part)
    return re.sub(r"([-,'])(?=\1)", r"\1{}", "".join(parts))  # doubled, these would be joined into other signs


def _needs_a_font(char: str) -> bool:
    return not (char.isascii() or char in _REPLACEMENTS or "À" <= char <= "ÿ")


def _font_setup(body: str) -> list[str]:
    foreign = sorted(set(filter(_needs_a_font, body)))
    fonts = (*_FONTS, *(_EAST_ASIAN_FONTS if foreign and foreign[-1] >= _FIRST_EAST_ASIAN else ()))
    return [
        r"\ifPDFTeX",
        r"  \usepackage[T1]{fontenc}\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}",
        *(rf"  \DeclareUnicodeCharacter{{{ord(char):04X}}}{{(U+{ord(char):04X})}}" for char in foreign),
        r"\else",
        r"  \usepackage{fontspec}",
        # Of these fonts, the last that is installed is used.
        *(
            rf"  \IfFontExistsTF{{{font}}}{{\def\otherscript#1{{{{\fontspec{{{font}}}#1}}}}}}{{}}"
            for font in (fonts if foreign else ())
        ),
        r"\fi",
    ]


def _latex_table(table: TextTable) -> str:
    columns, caption = len(table.header), _latex_text(" ".join([f"{table.title}.", *table.notes]))
    rows = [r"\toprule", _latex_row(map(_latex_text, table.header))]
    for heading, lines in table.sections:
        rows.append(r"\midrule")
        if heading:
            rows.append(_latex_row([rf"\multicolumn{{{columns}}}{{l}}{{\emph{{{_latex_text(heading)}}}}}"]))
        rows.append(("\n" if heading else "\n\\addlinespace\n").join(map(_latex_rows, lines)))
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering\small",
            rf"\caption{{{caption}}}",
            r"\smallskip",
            r"\resizebox*{!}{\ifdim\totalheight>.8\textheight.8\textheight\else\totalheight\fi}{%",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (columns - 2)}l}}",
            *rows,
            r"\bottomrule",
            r"\end{tabular}}}",
            r"\end{table}",
        ]
    )


def _latex_rows(line: TableLine) -> str:
    name, *numbers, verdict = line.cells
    signed = ([text.replace("-", "−") for text in cell] for cell in numbers)
    first, *details = zip_longest(name, *signed, verdict, fillvalue="")
    small = (_latex_row(text and rf"{{\scriptsize {_latex_text(text)}}}" for text in texts) for texts in details)
    return "\n".join([_latex_row(map(_latex_text, first)), *small])


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"
