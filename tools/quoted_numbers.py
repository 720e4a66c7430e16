"""Sphinx extension: make each `{eval}` role read the same in the book as in JupyterLab."""

from myst_nb.core.execute.inline import NotebookClientInline
from sphinx.application import Sphinx

evaluate, finalise = NotebookClientInline.eval_variable, NotebookClientInline.finalise_client


def show(client: NotebookClientInline, text: str) -> list:
    # Left to itself the kernel sends nothing at all after a cell that ends in `;`.
    return evaluate(client, f"display({{'text/plain': {text}}}, raw=True)")


def text_of(outputs: list) -> str:
    return "".join(output.get("data", {}).get("text/plain", "") for output in outputs)


def quote(client: NotebookClientInline, expression: str) -> list:
    """Give a role the `str` of its value, and remember it."""
    outputs = show(client, f"str({expression})")
    vars(client).setdefault("quoted", []).append((expression, text_of(outputs)))
    return outputs


def quote_again(client: NotebookClientInline) -> None:
    """On Run All, JupyterLab takes each `repr` after the last cell. Warn if that would differ."""
    for expression, text in vars(client).get("quoted", []):
        if text_of(show(client, f"repr({expression})")).strip("'\"") != text:
            client.logger.warning(
                f"{expression} would read differently in JupyterLab; "
                "make it a string, of names that no later cell changes"
            )
    finalise(client)


def setup(app: Sphinx) -> dict[str, bool]:
    NotebookClientInline.eval_variable = quote
    NotebookClientInline.finalise_client = quote_again
    return {"parallel_read_safe": True}
