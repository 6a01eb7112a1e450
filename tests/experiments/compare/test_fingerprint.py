"""A fingerprint changes with the user's code and data, and is stable otherwise."""

import hashlib
import importlib
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from types import ModuleType

import cloudpickle
import numpy as np
import pytest

from cs_image.cli.loading import load_solver
from cs_image.experiments.compare.fingerprint import (
    compute_fingerprint,
    hash_array,
    pickle_by_value,
)
from support import comparison

# Each case has a solver's source, and the files that it uses. VALUE is what the test changes.
# The solver is defined as in a notebook, so there is no source file whose hash could differ.
DEPENDENCY_CASES = {
    "constant": ("def solve(): return VALUE", {}),
    "nested-code": ("def solve(): return lambda: VALUE", {}),
    "default": ("def solve(gain=VALUE): return gain", {}),
    "closure": ("solve = (lambda gain: lambda: gain)(VALUE)", {}),
    "global": ("GAIN = VALUE\ndef solve(): return GAIN", {}),
    "set": ("NAMES = {'a', 'VALUE'}\ndef solve(): return NAMES", {}),
    "hex-string": ("RUN_ID = 32 * 'VALUE'\ndef solve(): return RUN_ID", {}),
    "array": ("import numpy\nW = numpy.zeros(9999)\nW[5000] = VALUE\ndef solve(): return W", {}),
    "helper": ("def get_gain(): return VALUE\ndef solve(): return get_gain()", {}),
    "cached-helper": (
        "import functools\n@functools.cache\ndef get_gain(): return VALUE\n"
        "def solve(): return get_gain()",
        {},
    ),
    "numba-helper": (
        "import numba\n@numba.njit\ndef get_gain(): return VALUE\ndef solve(): return get_gain()",
        {},
    ),
    "partial": ("import functools\nsolve = functools.partial(print, end=VALUE)", {}),
    "base-class": ("class Base:\n  gain = VALUE\nclass solve(Base): pass", {}),
    "property": ("class solve:\n  @property\n  def gain(self): return VALUE", {}),
    "instance": ("class Solver: pass\nsolve = Solver()\nsolve.gain = VALUE", {}),
    "module-attribute": (
        "import user_a\nuser_a.GAIN = VALUE\ndef solve(): return user_a.GAIN",
        {"user_a.py": ""},
    ),
    "transitive-import": (
        "from user_a import solve",
        {"user_a.py": "from user_b import f\ndef solve(): pass", "user_b.py": "def f(): VALUE"},
    ),
    "lazy-import": ("def solve():\n  from user_a import GAIN", {"user_a.py": "GAIN = VALUE"}),
    "lazy-relative-import": (
        "from user_a import solve",
        {
            "user_a/__init__.py": "def solve():\n  from .b import GAIN",
            "user_a/b.py": "GAIN = VALUE",
        },
    ),
    "namespace-package": ("def solve():\n  import user_a.b", {"user_a/b.py": "GAIN = VALUE"}),
    "data-file": ("def solve(): return open('gain.txt')", {"gain.txt": "VALUE"}),
    "data-path": (
        "import pathlib\nPATH = pathlib.Path('data', 'gain.txt')\ndef solve(): return PATH",
        {"data/gain.txt": "VALUE"},
    ),
    "data-in-directory": (
        "import os\nROOT = 'data'\ndef solve(): return os.path.join(ROOT, 'gain.txt')",
        {"data/gain.txt": "VALUE"},
    ),
    "data-beside-module": (
        "from user_a import solve",
        {
            "user_a/__init__.py": "import pathlib\n"
            "def solve(): return pathlib.Path(__file__).with_name('gain.txt')",
            "user_a/gain.txt": "VALUE",
        },
    ),
}


@pytest.fixture
def define_solver(tmp_path, monkeypatch):
    """Return a function that writes `files`, runs `source` as __main__, and returns its `solve`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def unload_user_modules():
        for name in [name for name in sys.modules if name.startswith(("user_a", "user_b"))]:
            del sys.modules[name]

    def define(source, files=None, value="1", file_name="<cell>"):
        for name, contents in (files or {}).items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(contents.replace("VALUE", value))
        unload_user_modules()
        importlib.invalidate_caches()
        module = ModuleType("__main__")
        monkeypatch.setitem(sys.modules, "__main__", module)
        exec(compile(source.replace("VALUE", value), file_name, "exec"), vars(module))
        return module.solve

    yield define
    unload_user_modules()


@pytest.mark.parametrize(("source", "files"), DEPENDENCY_CASES.values(), ids=DEPENDENCY_CASES)
def test_fingerprint_changes_exactly_when_a_dependency_does(define_solver, source, files):
    first, repeated, changed = (
        compute_fingerprint(define_solver(source, files, value)).digest for value in "112"
    )
    assert repeated == first
    assert changed != first


def test_fingerprint_ignores_the_rest_of_a_script_or_notebook(define_solver):
    source = "def solve(): return 1"
    expected = compute_fingerprint(define_solver(source))
    moved = define_solver(f"ratios = [0.1, 0.2]\n\n{source}", file_name="<another cell>")
    assert compute_fingerprint(moved) == expected


def test_fingerprint_ignores_the_path_of_a_solver_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "first.py").write_text("class Solver:\n  def solve(self): return 1")
    shutil.copy(tmp_path / "first.py", tmp_path / "second.py")
    solvers = [load_solver(f"{tmp_path / name}:Solver") for name in ("first.py", "second.py")]
    first, second = (compute_fingerprint(solver).digest for solver in solvers)
    assert first == second


@pytest.mark.slow
def test_fingerprint_is_stable_across_processes():
    script = """
from dataclasses import dataclass
from enum import Enum
import numpy as np
from scipy.ndimage import gaussian_filter
from cs_image import Solver
from cs_image.experiments.compare.fingerprint import compute_fingerprint

Mode = Enum("Mode", "soft hard")

@dataclass(frozen=True, kw_only=True)
class Custom(Solver):
    name: str = "a"

    def steps(self, problem):
        yield self.name in {"a", "b", "c", "d", "e"}, Mode.soft, np.clip, gaussian_filter

print(compute_fingerprint(Custom()).digest)"""
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(digests) == 1


def test_unpicklable_solver_never_matches():
    lock = threading.Lock()

    def solve():
        return lock

    assert compute_fingerprint(solve).digest != compute_fingerprint(solve).digest


def test_fingerprint_lists_only_user_modules():
    fingerprint = compute_fingerprint([comparison.back_project, np.linalg.solve])
    assert fingerprint.user_modules == ("support.comparison",)


def test_fingerprint_restores_the_cloudpickle_registry():
    compute_fingerprint(comparison.back_project)
    assert not cloudpickle.list_registry_pickle_by_value()
    with pickle_by_value([comparison]):
        compute_fingerprint(comparison.back_project)
        assert cloudpickle.list_registry_pickle_by_value() == {"support.comparison"}


def test_array_hash_matches_the_format_of_the_stored_set11_digests():
    expected = hashlib.sha256(b"(1, 2) <f4 " + b"\0\0\x80\x3f\0\0\0\x40").hexdigest()[:16]
    assert hash_array(np.array([[1, 2]], ">f4")) == expected
