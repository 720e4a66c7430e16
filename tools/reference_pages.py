"""Sphinx extension: document every public name, so that no list of them is kept by hand."""

import inspect
import pkgutil
import re
from importlib import import_module
from types import ModuleType

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective


def extends(cls: type) -> str:
    """A sentence that names the nearest public class that `cls` extends, if there is one."""
    for parent in cls.__mro__[1:]:
        name = f"{parent.__module__}.{parent.__name__}"
        if name.startswith("misspec_bandits.") and "._" not in name:
            return f"Extends :class:`~{name}`."
    return ""


def entries(module: ModuleType) -> str:
    """A module's part of the page, in reStructuredText."""
    chapter = re.search(r"nbs/\S+(?=\.ipynb)", inspect.getsource(module))[0]
    text = f".. rubric:: {module.__name__}\n\nChapter: :doc:`/{chapter}`\n\n"
    text += f".. currentmodule:: {module.__name__}\n\n"
    for name in module.__all__:
        value = getattr(module, name)
        if not inspect.isclass(value):
            text += f".. auto{'function' if callable(value) else 'data'}:: {name}\n\n"
            continue
        protocol = getattr(value, "_is_protocol", False)
        text += f".. autoclass:: {name}{'()' if protocol else ''}\n   :members:\n"
        text += "   :special-members: __call__\n" if protocol and "__call__" in vars(value) else ""
        if hasattr(value, "_fields"):  # they are in the signature, and have only stock docstrings
            text += f"   :exclude-members: {', '.join(value._fields)}\n"
        text += f"\n   {extends(value)}\n\n"
    return text


class PackageReference(SphinxDirective):
    """The public modules of a subpackage."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        package = import_module(self.arguments[0])
        found = pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
        modules = [import_module(each.name) for each in found if "._" not in each.name]
        return self.parse_text_to_nodes("".join(map(entries, modules)))


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("package-reference", PackageReference)
    return {"parallel_read_safe": True}
