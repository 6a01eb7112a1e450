"""Behavior that all commands share: startup, completion and interruption."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

NUMERICAL_PACKAGES = {"numpy", "scipy", "numba", "matplotlib", "dask", "PIL", "pywt"}
# A test runner in the background ignores SIGINT, and its subprocesses inherit that.
START_WITH_SIGINT_ENABLED = """
import runpy, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_module("cs_image", run_name="__main__")
"""
INTERRUPTING_DENOISER = """
import os, signal

def denoise(image, sigma):
    os.kill(os.getpid(), signal.SIGINT)
    return image
"""


def test_interrupt_during_solve_leaves_no_file(cat_image, tmp_path_factory):
    solver_path = tmp_path_factory.mktemp("solver") / "interrupting.py"
    solver_path.write_text(INTERRUPTING_DENOISER)
    arguments = ["reconstruct", "cat.png", "--solver", f"{solver_path}:denoise"]
    process = subprocess.run(
        [sys.executable, "-c", START_WITH_SIGINT_ENABLED, *arguments], capture_output=True
    )
    assert process.returncode in (130, -signal.SIGINT), process.stderr
    assert b"Traceback" not in process.stderr
    assert list(Path().iterdir()) == [Path("cat.png")]


@pytest.mark.parametrize(
    "arguments", ["--help", "reconstruct --help", "recover --help", "--version"]
)
def test_help_imports_no_numerical_package(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "cs_image", *arguments.split()]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "csimage" in process.stdout
    assert "typer" in imported_modules
    assert imported_modules.isdisjoint(NUMERICAL_PACKAGES)


def test_shell_completes_solver_names():
    environment = os.environ | {
        "COMP_WORDS": "csimage reconstruct --solver mb",
        "COMP_CWORD": "3",
        "_CSIMAGE_COMPLETE": "complete_bash",
    }
    command = [sys.executable, "-m", "cs_image"]
    process = subprocess.run(command, capture_output=True, env=environment)
    assert process.stdout.split() == [b"mbcs", b"mbcs-paper"]
