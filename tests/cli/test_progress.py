"""The first run of a command, which compiles the kernels and announces that."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cs_image

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cat_image")]


def run_measure_concurrently(process_count, environment):
    """Run `csimage measure` in several processes at once, and return the stderr of each."""
    command = [sys.executable, "-m", "cs_image", "measure", "cat.png", "--force", "-o"]
    processes = [
        subprocess.Popen(
            [*command, f"{index}.npz"], env=environment, stderr=subprocess.PIPE, text=True
        )
        for index in range(process_count)
    ]
    outputs = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0] * process_count, outputs
    return outputs


def test_concurrent_first_runs_share_kernel_cache(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert any("Compiling" in stderr for stderr in run_measure_concurrently(2, environment))
    assert run_measure_concurrently(1, environment) == [""]


def test_command_works_without_writable_cache_directory(tmp_path):
    # Regular files at the paths of the cache directories block even root.
    package_directory = Path(cs_image.__file__).parent
    shutil.copytree(package_directory, "cs_image", ignore=shutil.ignore_patterns("__pycache__"))
    Path("cs_image/kernels/__pycache__").touch()
    regular_file = str(tmp_path / "cat.png")
    environment = os.environ | {"HOME": regular_file, "XDG_CACHE_HOME": regular_file}
    environment.pop("NUMBA_CACHE_DIR", None)
    (stderr,) = run_measure_concurrently(1, environment)
    assert "Compiling" in stderr
