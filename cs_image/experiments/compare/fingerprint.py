"""Content hashes of everything that determines a job's result: arrays, csimage and user code.

The fingerprint of a solver is the SHA-256 of its cloudpickle serialization, with user modules
(those that are not installed) pickled by value. That covers bytecode, closures, defaults and
referenced globals. To this are added the file of each module that is encountered, the user modules
that functions import, and the contents of each file that the strings and paths name. Only source
locations and hash-dependent ordering are removed, so any other difference causes recomputation.
"""

import hashlib
import re
import site
import sys
import sysconfig
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.util import find_spec
from itertools import product
from modulefinder import ModuleFinder
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple
from uuid import uuid4

import cloudpickle
import numpy as np

import cs_image
from cs_image._util.arrays import Array

_PACKAGE_DIRECTORY = Path(cs_image.__file__).parent
_INSTALL_DIRECTORIES: list[str | Path] = [
    *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    _PACKAGE_DIRECTORY,
]


class Fingerprint(NamedTuple):
    """A solver's digest, and the names of the user modules that a worker needs to run it."""

    digest: str
    user_modules: tuple[str, ...]


def convert_to_builtin(value: Any) -> Any:
    """Convert NumPy values to Python values, which JSON accepts and `repr` does not truncate."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def hash_array(array: Array) -> str:
    """Hash the shape, dtype and values to 16 hexadecimal digits, independent of byte order."""
    values = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    digest = hashlib.sha256(f"{values.shape} {values.dtype.str} ".encode())
    digest.update(values.data)
    return digest.hexdigest()[:16]


@cache
def hash_package_source() -> str:
    """Hash csimage's source code, which unlike the version number changes with every edit."""
    sources = sorted(path.read_text("utf-8") for path in _PACKAGE_DIRECTORY.rglob("*.py"))
    return hashlib.sha256("".join(sources).encode()).hexdigest()


def compute_fingerprint(solver: object) -> Fingerprint:
    """Fingerprint `solver`. If it cannot be pickled, the digest is random and never matches."""
    digest = hashlib.sha256()
    with ExitStack() as registrations:
        pickler = _FingerprintPickler(SimpleNamespace(write=digest.update), registrations)
        try:
            pickler.dump(solver)
            while pickler.dependencies:
                pickler.dump(pickler.dependencies.pop())
            pickler.dump(pickler.hash_data_files())
        except Exception:  # Pickling and importing run user code.
            digest.update(uuid4().bytes)
    return Fingerprint(digest.hexdigest(), tuple(sorted(pickler.user_modules)))


@contextmanager
def pickle_by_value(modules: Iterable[ModuleType]) -> Generator[None]:
    """Make cloudpickle serialize `modules` by value, and restore its registry on exit."""
    registered = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as stack:
        for module in modules:
            if module.__name__ not in registered:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


class _FingerprintPickler(cloudpickle.Pickler):
    """Writes a reproducible stream for hashing, which cannot be unpickled."""

    def __init__(self, file: object, registrations: ExitStack) -> None:
        super().__init__(file, protocol=4)
        self.dependencies: list[object] = []  # Found while pickling, and still to be dumped.
        self.user_modules: set[str] = set()
        self._registrations = registrations
        self._visited_modules: set[ModuleType] = set()
        self._source_locations: set[str | None] = set()
        self._strings: set[str] = set()
        self._data_roots = {Path.cwd()}  # The directories that a relative path may start from.

    def persistent_id(self, value: object) -> object:
        """Collect strings, and make them independent of interning and of the order of sets."""
        if type(value) is str:
            text = "" if value in self._source_locations else value
            self._strings.add(text)
            return int.from_bytes(ascii(text).encode())  # Integers are never memoized.
        if isinstance(value, PurePath):
            return type(value), str(value)
        if isinstance(value, set | frozenset) and all(type(item) is str for item in value):
            return type(value), sorted(value)
        return None

    def reducer_override(self, value: Any) -> Any:
        """Reduce `value` as cloudpickle does, without what varies between identical runs."""
        if isinstance(value, CodeType):
            return self.dispatch_table[CodeType](value.replace(co_filename="", co_firstlineno=1))
        module = _get_module(value)
        self._visit_module(module)
        is_user_code = _is_user_module(module)
        if isinstance(value, ModuleType) and is_user_code:
            attributes = [item for item in vars(value).items() if not item[0].startswith("__")]
            return dict, (), None, None, iter(attributes)
        if type(value).__module__.startswith("numba.") and hasattr(value, "py_func"):
            # A Numba function pickles with a random ID.
            return list, ([value.py_func, value.targetoptions, repr(value.signatures)],)
        if is_user_code and hasattr(value, "__wrapped__"):
            self.dependencies.append(value.__wrapped__)  # `functools.cache` pickles by name.
        reduction = super().reducer_override(value)
        if reduction is NotImplemented:
            return reduction
        if isinstance(value, FunctionType):
            self.dependencies += _import_user_modules(value.__code__, value.__globals__)
            return reduction
        constructor, arguments, *state = reduction  # A class, which pickles with a random ID.
        return constructor, tuple(item for item in arguments if not _is_uuid(item)), *state

    def _visit_module(self, module: ModuleType | None) -> None:
        """Add the file of `module`, and for a user module those of the user modules it imports."""
        if module is None or module in self._visited_modules:
            return
        self._visited_modules.add(module)
        name, file = module.__name__, vars(module).get("__file__")
        # A script or notebook also contains the call of `compare`, so only its objects count.
        if file and name != "__main__":
            self.dependencies.append(_hash_file(Path(file)))
        if not _is_user_module(module):
            package = sys.modules.get(name.partition(".")[0], module)
            self.dependencies.append(str(vars(package).get("__version__")))
            return
        if file:
            self._source_locations.add(file)
            self._data_roots.add(Path(file).parent)
        if module.__spec__ is None:  # The command line generates the name of a loaded file.
            self._source_locations.add(name)
        if name != "__main__":
            self.user_modules.add(name)
            self._registrations.enter_context(pickle_by_value([module]))
            for imported in filter(_is_user_module, map(_get_module, list(vars(module).values()))):
                self._visit_module(imported)

    def hash_data_files(self) -> list[tuple[str, str, str]]:
        """Hash each file whose path is one of the pickled strings, or two of them joined."""
        digests = set()
        for root, parent in product(self._data_roots, self._strings | {""}):
            for name in self._strings if (root / parent).is_dir() else ():
                if digest := _hash_file(root / parent / name):
                    digests.add((parent, name, digest))
        return sorted(digests)


def _hash_file(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_uuid(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch("[0-9a-f]{32}", value) is not None


def _get_module(value: object) -> ModuleType | None:
    if isinstance(value, ModuleType):
        return value
    return sys.modules.get(getattr(value, "__module__", ""))


def _is_user_module(module: ModuleType | None) -> bool:
    if module is None:
        return False
    paths = [vars(module).get("__file__"), *vars(module).get("__path__", ())]
    return module.__name__ == "__main__" or any(map(_is_user_path, filter(None, paths)))


@cache
def _is_user_path(path: str) -> bool:
    resolved = Path(path).resolve()
    return not any(resolved.is_relative_to(Path(root).resolve()) for root in _INSTALL_DIRECTORIES)


def _import_user_modules(code: CodeType, namespace: dict[str, Any]) -> Iterator[ModuleType]:
    """Execute those import statements in `code` that refer to user modules."""
    statements = (args for kind, args in ModuleFinder().scan_opcodes(code) if kind != "store")
    for *level, from_list, name in statements:  # Only a relative import has a level.
        spec = find_spec((namespace["__package__"] if level else name).partition(".")[0])
        if spec is None or not (spec.has_location or spec.submodule_search_locations):
            continue  # The module is missing or built in.
        if any(map(_is_user_path, spec.submodule_search_locations or [str(spec.origin)])):
            yield __import__(name, namespace, None, from_list, *level)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _import_user_modules(constant, namespace)
