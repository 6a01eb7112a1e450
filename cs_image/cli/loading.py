"""Loading of custom solvers and denoisers.

This executes the user's code, so references must come from the command line, never from a file.
"""

import sys
import traceback
from functools import cache
from importlib import import_module
from itertools import count
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from cs_image.errors import InputError

if TYPE_CHECKING:
    from cs_image.solvers.config import SolverLike

_module_ids = count(1)


def load_solver(reference: str) -> SolverLike:
    """Load the object that ``file.py:name`` or ``module:name`` refers to.

    A reference without a colon is the name of a built-in solver, and is returned unchanged.
    """
    if reference.endswith(".py"):
        raise InputError(f"{reference} is a file; name the solver in it, as {reference}:NAME")
    source, colon, name = reference.rpartition(":")
    if not colon:
        return reference
    if "=" in name:
        raise InputError(f"only compare accepts options after the solver name; use --set {name}")
    try:
        module = _load_module(source)
    except Exception as error:  # The user's code may raise any exception.
        raise InputError(f"cannot load {source}: {_describe_load_error(error)}") from error
    try:
        return attrgetter(name)(module)
    except AttributeError:
        defined_names = ", ".join(_list_defined_names(module)) or "nothing"
        raise InputError(f"{source} has no {name!r}; it defines {defined_names}") from None


def _load_module(source: str) -> ModuleType:
    """Load a module from a file name or from a dotted module name."""
    if source.endswith(".py"):
        path = Path(source).resolve()
        _append_to_import_path(path.parent)
        return _execute_file(path, path.read_bytes())
    _append_to_import_path(Path.cwd())
    return import_module(source)


def _append_to_import_path(directory: Path) -> None:
    """Add `directory` at the end of `sys.path`, so that its files cannot shadow a library."""
    if str(directory) not in sys.path:
        sys.path.append(str(directory))


@cache
def _execute_file(path: Path, source_code: bytes) -> ModuleType:
    """Execute a file as a new module, once for each version of its contents.

    This bypasses the import system, whose bytecode cache can miss two edits within one second.
    """
    module_name = f"csimage_solver_{path.stem}_{next(_module_ids)}".replace(".", "_")
    module = ModuleType(module_name)
    module.__file__ = str(path)
    sys.modules[module_name] = module
    exec(compile(source_code, path, "exec"), vars(module))
    return module


def _list_defined_names(module: ModuleType) -> list[str]:
    """List the functions and classes that `module` defines rather than imports."""
    return [
        name
        for name, value in vars(module).items()
        if getattr(value, "__module__", "") == module.__name__
    ]


def _describe_load_error(error: Exception) -> str:
    """Summarize `error` in one line, with its line number in the user's module."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror.lower()} ({error.filename}); check the name"
    frames = traceback.extract_tb(error.__traceback__)
    line_numbers = [frame.lineno for frame in frames if frame.name == "<module>"]
    location = f" at line {line_numbers[0]}" if line_numbers else ""
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}{location}: {first_line}"
