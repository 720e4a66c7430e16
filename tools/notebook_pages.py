"""Sphinx extension: turn notebooks that are written for JupyterLab into pages of the book."""

import re

import nbformat
from docutils import nodes
from sphinx.application import Sphinx

PREAMBLE = re.compile(r"\A(# ?\|.*\n|# Solution\n)+\n*")
CAPTION = "**Figure.** "
LINK = re.compile(r"\[((?:[^][]|\[[^][]*\])*)\]\(([\w./]*)#([\w.-]+)\)")
PUNCTUATION = re.compile(r"[.,;:?)]+")
THEOREMS = ("cor-", "def-", "lem-", "prop-", "thm-")


def reference(link: re.Match[str]) -> str:
    """Sphinx's form of a link to a label. It supplies the numbers and the authors' names."""
    text, path, label = link.groups()
    if path.endswith(".bib"):
        return f"{{cite:{'t' if text.endswith(')') else 'alp'}}}`{label}`"
    if label.startswith("misspec_bandits."):
        return f"{{py:obj}}`~{label}`"
    if label.startswith("eq-"):
        return f"{{eq}}`{label}`"
    if label.startswith(THEOREMS):
        return f"{{prf:ref}}`{label}`"
    return f"[{text}]({label})"


def for_sphinx(app: Sphinx, page: str, source: list[str]) -> None:
    """Rewrite the links, drop the `#| export` lines, and move each caption into its figure."""
    if not str(app.env.doc2path(page)).endswith(".ipynb"):
        source[0] = LINK.sub(reference, source[0])
        return
    notebook, cells = nbformat.reads(source[0], as_version=4), []
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.source = PREAMBLE.sub("", cell.source)
        else:
            cell.source = LINK.sub(reference, cell.source)
        if cell.source.startswith(CAPTION):
            cells[-1].metadata.mystnb.figure.caption = cell.source.removeprefix(CAPTION)
        else:
            cells.append(cell)
    notebook.cells = cells
    source[0] = nbformat.writes(notebook)


def name_folds(app: Sphinx, doctree: nodes.document) -> None:
    """Say what each folded cell holds. Set-up cells in a row share one fold."""
    previous = None
    for cell in [box for box in doctree.findall(nodes.container) if "prompt_show" in box]:
        code = next(cell.findall(nodes.literal_block)).astext()
        if "tag_hide-cell" in cell["classes"]:
            content = "solution"
        elif any(cell.findall(nodes.figure)):
            content = "plotting code"
        else:
            content = "set-up" if code.startswith(("import ", "from ")) else "code"
        silent = content == "set-up" and len(cell) == 1  # it has no output
        if silent and previous is not None and cell.previous_sibling() is previous:
            first = next(previous.findall(nodes.literal_block))
            first.rawsource = f"{first.astext()}\n\n{code}"
            first[:] = [nodes.Text(first.rawsource)]
            cell.parent.remove(cell)
            continue
        previous = cell if silent else None
        cell["prompt_show"], cell["prompt_hide"] = f"Show {content}", f"Hide {content}"


def hold_punctuation(app: Sphinx, doctree: nodes.document) -> None:
    """Keep a comma or full stop on the line of the formula before it."""
    for formula in list(doctree.findall(nodes.math)):
        place = formula.parent.index(formula)
        line, after = formula.parent, formula.parent[place + 1 : place + 2]
        if after and isinstance(after[0], nodes.Text) and (marks := PUNCTUATION.match(after[0])):
            held = nodes.inline("", "", formula, nodes.Text(marks[0]), classes=["unbroken"])
            line[place : place + 2] = [held, nodes.Text(after[0][marks.end() :])]


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", for_sphinx)
    app.connect("doctree-read", name_folds)
    app.connect("doctree-read", hold_punctuation)
    return {"parallel_read_safe": True}
