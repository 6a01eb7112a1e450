"""Users' solvers in `compare`, in the teaching helpers and on the command line."""

import sys
from pathlib import Path

import pytest

from cs_image import compare, reconstruct, sample, write_picture
from cs_image.teaching import phase_diagram, race, spikes
from support.custom_solvers import Landweber, blur_image, solve_lsqr

CAMERA = sample("camera")[::8, ::8]
SOURCE = """
from dataclasses import dataclass
import cs_image
from helper import shrink

def mine(A, y, weight=0.01):
    print("thinking")
    return shrink(A.T @ y, weight)

def blur(image, sigma):
    from scipy.ndimage import gaussian_filter
    return gaussian_filter(image, 0.6)

@dataclass(frozen=True, kw_only=True)
class Once(cs_image.Solver):
    gain: "float" = 1.0

    def steps(self, problem):
        yield cs_image.Step(self.gain * problem.op.adjoint(problem.y), 0.0)
"""


@pytest.fixture
def solver_files(csimage, monkeypatch):
    """Write a user's solver module, a module that it imports, and an image."""
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.delitem(sys.modules, "helper", raising=False)
    Path("mine.py").write_text(SOURCE)
    Path("helper.py").write_text("def shrink(x, weight):\n    return x * (abs(x) > weight)\n")
    write_picture("in/camera.png", CAMERA)


def test_compare_accepts_every_kind_of_solver():
    solvers = ["tv", solve_lsqr, Landweber(), Landweber(step_size=1), blur_image]
    result = compare({"camera": CAMERA}, [*solvers, lambda A, y: 1 / 0], 0.3, effort="fast")
    expected_names = ["tv", "solve_lsqr", "Landweber", "Landweber-2", "blur_image", "lambda"]
    assert [mean.solver for mean in result.summary] == expected_names
    expected = reconstruct(CAMERA, 0.3, prior=blur_image, effort="fast")
    assert result.summary[4].psnr_db == expected.psnr_db
    assert "ZeroDivisionError" in list(result.rows())[5]["error"]
    assert compare({"camera": CAMERA}, {"ours": blur_image}, 0.3).summary[0].solver == "ours"


def test_race_and_phase_diagram_accept_function():
    A, _, y = spikes(20, 2, 50)
    histories = race(A, y, ["fista", solve_lsqr], weight=1)
    assert histories["solve_lsqr"][-1][1] > 0.1
    assert histories["fista"][-1][1] < 1e-4
    figure = phase_diagram(solve_lsqr, n=20, trials=1).figure
    success_rates = figure.axes[0].collections[0].get_array()
    assert success_rates.mean() < 5


def test_command_loads_solver_from_file_or_module(csimage, solver_files):
    def compute_psnr(*arguments):
        (record,) = csimage(
            "reconstruct", "in/camera.png", "--json", "--solver", *arguments
        ).records
        return record["psnr_db"]

    assert compute_psnr("mine.py:mine") > compute_psnr("mine.py:mine", "--set", "weight=1") + 3
    assert compute_psnr("mine.py:Once") > compute_psnr("mine.py:Once", "--set", "gain=0.5") + 3
    assert compute_psnr("mine.py:blur") == compute_psnr("support.custom_solvers:blur_image")
    Path("broken.py").write_text("x = 1\nx / 0")
    expected_errors = {
        "mine.py:other": ["no 'other'", "mine, blur, Once"],
        "mine.py": ["mine.py:NAME"],
        "absent.py:mine": ["absent.py", "no such file"],
        "absent:mine": ["No module named"],
        "broken.py:mine": ["ZeroDivisionError at line 2"],
    }
    for name, substrings in expected_errors.items():
        csimage("reconstruct", "in/camera.png", "--solver", name).assert_input_error(*substrings)


@pytest.mark.slow
def test_editing_solver_or_its_import_invalidates_cache(csimage, solver_files):
    def count_reused_jobs():
        arguments = "compare", "in", "--ratio", 0.3, "--solver", "tv,mine.py:mine,mine.py:Once"
        result = csimage(*arguments, in_subprocess=True)
        assert result.exit_code == 0, result.stderr
        return int(result.stdout.partition("reused: ")[2][:1] or 0)

    assert count_reused_jobs() == 0
    assert count_reused_jobs() == 3
    Path("mine.py").write_text(SOURCE.replace("0.01", "0.02"))
    assert count_reused_jobs() == 1
    Path("helper.py").write_text("def shrink(x, weight):\n    return x\n")
    assert count_reused_jobs() == 1


@pytest.mark.slow
def test_changing_module_attribute_invalidates_cache(solver_files, tmp_path):
    sys.path.append(str(tmp_path))
    namespace = {}
    exec("import helper\ndef mine(A, y):\n    return helper.GAIN * (A.T @ y)", namespace)
    resumed_counts = []
    for gain in (1.0, 1.0, 0.5):
        namespace["helper"].GAIN = gain
        resumed_counts.append(
            compare({"camera": CAMERA}, namespace["mine"], 0.3, out="out").resumed
        )
    assert resumed_counts == [0, 1, 0]


@pytest.mark.slow
def test_changing_closure_value_invalidates_cache(tmp_path):
    def count_resumed_jobs(gain):
        return compare({"camera": CAMERA}, lambda A, y: gain * (A.T @ y), 0.3, out=tmp_path).resumed

    assert [count_resumed_jobs(gain) for gain in (1.0, 1.0, 0.9)] == [0, 1, 0]
