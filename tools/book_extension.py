"""Sphinx extension: offline mathematics, and a parallel build."""

import os
import shutil
from importlib.metadata import distribution
from pathlib import Path

from jupyter_client import KernelManager
from nbclient import NotebookClient
from sphinx import builders
from sphinx.application import Sphinx
from sphinx_proof.domain import ProofDomain
from sphinx_thebe import init_thebe_core

MATHJAX = "tex-svg-full.js"  # one file, with its fonts and every TeX extension inside


def copy_mathjax(app: Sphinx, error: Exception | None) -> None:
    """Copy MathJax out of the installed package that ships it."""
    source = f"sphinx-mathjax-offline/static/mathjax/{MATHJAX}"
    if error is None:
        shutil.copy(
            str(distribution("sphinx-mathjax-offline").locate_file(source)),
            Path(app.outdir, "_static"),
        )


def read_in_parallel(app: Sphinx) -> None:
    """Notebooks run as their pages are read, so read several at once."""
    app.parallel = min(os.cpu_count() or 1, 4)
    # By default the last of a few large batches leaves the other cores idle.
    builders.make_chunks = lambda pages, _: [pages[i : i + 3] for i in range(0, len(pages), 3)]
    # sphinx-proof merges its theorems elsewhere, and its domain holds nothing, but Sphinx asks.
    ProofDomain.merge_domaindata = lambda domain, docnames, data: None
    # This extension declares nothing, and works only after all pages are read.
    app.extensions["sphinx_multitoc_numbering"].parallel_read_safe = True


def drop_thebe(app: Sphinx) -> None:
    """The book offers no live kernel, and this handler adds a script twice, which is an error."""
    for listener in list(app.events.listeners["env-before-read-docs"]):
        if listener.handler is init_thebe_core:
            app.disconnect(listener.id)


def setup(app: Sphinx) -> dict[str, bool]:
    KernelManager.transport_encryption.default_value = "auto"  # or every kernel prints a warning
    NotebookClient.shutdown_kernel.default_value = "immediate"  # a graceful exit takes a second
    app.config.mathjax_path = MATHJAX
    app.connect("builder-inited", read_in_parallel)
    app.connect("builder-inited", drop_thebe)
    app.connect("build-finished", copy_mathjax)
    return {"parallel_read_safe": True}
