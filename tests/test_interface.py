"""The public interface is a promise, and fixtures/interface.txt is its record.

Add a line when you make something public. Change one only in a way that breaks no caller.
"""

import importlib
import inspect
import pkgutil
from pathlib import Path

import misspec_bandits as mb

RECORD = Path(__file__).parent / "fixtures" / "interface.txt"


def arguments(function):
    """How to call `function`, without the annotations."""
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(inspect.Signature(bare))


def describe(name, value):
    if not inspect.isclass(value):
        yield name + (arguments(value) if callable(value) else "")
        return
    yield name + ("" if getattr(value, "_is_protocol", False) else arguments(value))
    # What comes from a private base class is offered by this one.
    hidden = [base for base in value.__mro__[1:] if "._" in f"{base.__module__}.{base.__name__}"]
    for member in sorted({member for owner in [value, *hidden] for member in vars(owner)}):
        if not member.startswith("_"):
            found = getattr(value, member)
            yield f"{name}.{member}" + (arguments(found) if inspect.isroutine(found) else "")


def interface():
    lines = [f"{name} = {getattr(mb, name).__module__}.{name}" for name in sorted(mb.__all__)]
    for module in pkgutil.walk_packages(mb.__path__, "misspec_bandits."):
        if "._" not in module.name:
            loaded = importlib.import_module(module.name)
            for name in sorted(getattr(loaded, "__all__", [])):
                lines += describe(f"{module.name}.{name}", getattr(loaded, name))
    return [line.replace("misspec_bandits.", "") for line in lines]


def test_the_interface_is_the_recorded_one():
    assert interface() == RECORD.read_text(encoding="utf-8").splitlines()
