"""Portability: code pages, upgrades, fork, signals, environment variables and CPU features."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import cs_image
from cs_image import read_image, sample, write_picture
from cs_image.files.decoded import disable_pillow_limits

TESTS_DIRECTORY = Path(__file__).parents[1]
IMAGE_NAME = "猫 é.png"
TIMEOUT_SECONDS = 120

CACHE_HIT_SCRIPT = """
import numpy as np
from cs_image.kernels.sparse import compute_kkt_violations

compute_kkt_violations(np.ones(2), np.ones(2), 1.0)
print(len(compute_kkt_violations.stats.cache_hits))
"""

INTERRUPTED_IMPORT_SCRIPT = """
import signal
import sys
from cs_image.__main__ import start

class InterruptingFinder:
    def find_spec(self, name, *_):
        if name == {library!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise ImportError("extension modules convert the interrupt") from None

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, InterruptingFinder())
start()
"""

TOGGLED_AVX512_SCRIPT = """
import sys
import pytest
from cs_image._util import processor

processor.HAS_AVX512 = not processor.HAS_AVX512
sys.exit(pytest.main())
"""
# The tests of the kernels whose blocking depends on HAS_AVX512.
AVX512_DEPENDENT_TESTS = [
    "kernels/test_convolution.py",
    "denoisers/test_lowrank.py::test_denoiser_matches_singular_value_shrinkage",
    "transforms/test_dct.py",
    "operators/test_factory.py::test_operator_matches_file_format_specification",
]


@pytest.fixture(autouse=True)
def input_image(csimage):
    write_picture(IMAGE_NAME, sample("camera")[::16, ::16])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("encoding", "arguments", "expected_text"),
    [
        ("cp1252", ["fit", IMAGE_NAME], "delta"),
        ("cp1251", ["measure", IMAGE_NAME], "32x32"),
        ("cp437", ["reproduce"], "estimated δ"),
    ],
)
def test_console_output_supports_windows_code_pages(encoding, arguments, expected_text):
    command = [sys.executable, "-m", "cs_image", *arguments]
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    process = subprocess.run(command, env=environment, capture_output=True)
    assert process.returncode == 0, process.stderr
    assert expected_text in process.stdout.decode(encoding)


@pytest.mark.slow
@pytest.mark.parametrize("file_name", ["simd.py", "jit.py"])
def test_editing_any_kernel_file_invalidates_the_jit_cache(file_name):
    package_directory = Path(cs_image.__file__).parent
    shutil.copytree(package_directory, "cs_image", ignore=shutil.ignore_patterns("__pycache__"))

    def count_cache_hits():
        return int(subprocess.check_output([sys.executable, "-c", CACHE_HIT_SCRIPT]))

    assert count_cache_hits() == 0
    assert count_cache_hits() == 1
    with Path("cs_image/kernels", file_name).open("a") as file:
        file.write("# A later version.\n")
    assert count_cache_hits() == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_child_forked_during_an_image_read_can_read_images():
    lock_acquired = threading.Event()
    fork_started = threading.Event()
    # These hooks run in reverse order of registration, so this one runs before the package's.
    os.register_at_fork(before=fork_started.set)

    def hold_lock_until_fork():
        with disable_pillow_limits():
            lock_acquired.set()
            fork_started.wait(TIMEOUT_SECONDS)

    threading.Thread(target=hold_lock_until_fork).start()
    assert lock_acquired.wait(TIMEOUT_SECONDS)
    context = multiprocessing.get_context("fork")
    child = context.Process(target=read_image, args=[IMAGE_NAME], daemon=True)
    child.start()
    child.join(TIMEOUT_SECONDS)
    assert child.exitcode == 0


@pytest.mark.slow
def test_invalid_thread_count_is_an_input_error(csimage, monkeypatch):
    monkeypatch.setenv("CSIMAGE_THREADS", "abc")
    csimage("reconstruct", IMAGE_NAME, in_subprocess=True).assert_input_error("CSIMAGE_THREADS")


@pytest.mark.slow
@pytest.mark.parametrize("library", ["typer", "numpy"])
def test_interrupt_during_an_import_exits_without_a_traceback(library):
    script = INTERRUPTED_IMPORT_SCRIPT.format(library=library)
    command = [sys.executable, "-c", script, "measure", IMAGE_NAME]
    process = subprocess.run(command, capture_output=True)
    assert process.returncode == 130
    assert process.stderr == b""


@pytest.mark.slow
def test_kernels_are_correct_with_the_other_avx512_setting():
    node_ids = [f"{TESTS_DIRECTORY}/{test}" for test in AVX512_DEPENDENT_TESTS]
    command = [sys.executable, "-c", TOGGLED_AVX512_SCRIPT, "-q", "-p", "no:cacheprovider"]
    process = subprocess.run([*command, *node_ids], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout[-3000:] + process.stderr
    assert " passed" in process.stdout
