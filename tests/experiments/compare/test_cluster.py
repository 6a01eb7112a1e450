"""`compare` on a Dask cluster of local processes, on the loopback interface."""

import socket
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest

from cs_image import InputError, compare, sample, write_picture
from cs_image.experiments.compare import jobs
from support.comparison import exit_on_first_call, parse_strict_json

distributed = pytest.importorskip("distributed")
cluster_module = pytest.importorskip("cs_image.experiments.compare.cluster")

pytestmark = pytest.mark.slow

GRID = {"solvers": ["tv", "mbcs"], "ratios": [0.2, 0.4], "seeds": [0, 1]}
IMAGES = {name: sample(name)[::8, ::8] for name in ("camera", "chelsea", "text")}
WORKER_COUNT = 2
TIMEOUT_SECONDS = 120  # Only a failing test waits this long.


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def start_cluster(worker_count, processes=True):
    return distributed.LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        processes=processes,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=50,
    )


def build_command(connect_timeout, *arguments):
    """Return the command line of ``csimage compare`` with another connection timeout."""
    script = f"""
from cs_image.cli.app import main
from cs_image.experiments.compare import cluster
cluster._CONNECT_TIMEOUT_SECONDS = {connect_timeout}
main()"""
    return [sys.executable, "-c", script, "compare", *arguments]


def list_scores(result):
    return [(*tuple(row.values())[:5], row["psnr_db"], row["status"]) for row in result.rows()]


@pytest.fixture(autouse=True)
def extend_connect_timeout(monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_TIMEOUT_SECONDS", TIMEOUT_SECONDS)


@pytest.fixture(scope="module")
def shared_cluster():
    with start_cluster(WORKER_COUNT) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """The shared cluster, once all workers are up and no task of an earlier test remains."""
    scheduler = shared_cluster.scheduler
    wait_until(lambda: len(scheduler.workers) == WORKER_COUNT and not scheduler.tasks)
    with distributed.Client(shared_cluster, set_as_default=False) as client:
        # A canceled task leaves the scheduler while its worker is still running it.
        count_tasks = partial(client.run, lambda dask_worker: len(dask_worker.state.tasks))
        wait_until(lambda: not any(count_tasks().values()))
    return shared_cluster


def test_workers_match_local_results_without_shared_files(cluster, tmp_path, monkeypatch):
    # The workers have another working directory, so these relative paths are invalid there.
    monkeypatch.chdir(tmp_path)
    for name, pixels in IMAGES.items():
        write_picture(f"images/{name}.png", pixels)
    (tmp_path / "images/empty.png").touch()
    remote = compare("images", **GRID, scheduler=cluster.scheduler_address, out="out")
    local = compare("images", **GRID)
    assert list_scores(remote) == list_scores(local)
    assert np.array_equal(remote.contact_sheet(), local.contact_sheet())
    assert compare("images", **GRID, out="out").resumed == 24


def test_at_most_two_jobs_per_worker_are_in_flight(cluster, monkeypatch):
    original = distributed.Client.submit
    completed_counts, in_flight_counts = [0], []

    def count_and_submit(client, *args, **kwargs):
        submitted_count = len(in_flight_counts) + 1
        in_flight_counts.append(submitted_count - completed_counts[-1])
        return original(client, *args, **kwargs)

    monkeypatch.setattr(distributed.Client, "submit", count_and_submit)
    compare(
        IMAGES,
        **GRID,
        max_iter=1,
        scheduler=cluster,
        progress=lambda completed, total: completed_counts.append(completed),
    )
    assert len(in_flight_counts) == 24
    assert max(in_flight_counts) <= 2 * WORKER_COUNT


def test_options_noise_and_matrices_reach_the_workers(cluster):
    arguments = {
        "pictures": {"camera": IMAGES["camera"]},
        "solvers": ["tv", ("tv", {"max_iter": 2})],
        "operators": "block",
        "matrix": list(np.random.default_rng(0).normal(size=(2, 20, 64))),
        "noise": [0, 0.05],
        "effort": "fast",
    }
    remote_scores = list_scores(compare(**arguments, scheduler=cluster))
    assert remote_scores == list_scores(compare(**arguments))
    assert len(set(remote_scores)) == 8


def test_worker_with_another_version_is_rejected(cluster, monkeypatch):
    monkeypatch.setattr(jobs, "hash_package_source", lambda: "another version")
    with pytest.raises(InputError, match="another version of csimage"):
        compare(IMAGES, **GRID, scheduler=cluster)


def test_worker_without_csimage_reports_an_error_and_stays_alive(cluster):
    name = jobs.__name__
    with distributed.Client(cluster, set_as_default=False) as client:
        client.run(lambda: sys.modules.update({name: None}))
        try:
            with pytest.raises(InputError, match="csimage on every worker"):
                compare(IMAGES, **GRID, scheduler=cluster)
        finally:
            # A restarted worker would not have the None entry.
            assert list(client.run(lambda: sys.modules.pop(name)).values()) == [None, None]


@pytest.mark.parametrize("address", ["", "tpc://127.0.0.1:0", "127.0.0.1"])
def test_malformed_address_is_rejected(address):
    with pytest.raises(InputError, match="no Dask scheduler"):
        compare(IMAGES, scheduler=address)


def test_jobs_of_a_lost_worker_are_rescheduled(cluster, tmp_path):
    marker = tmp_path / "exited-pid"
    worker_pids = [nanny.pid for nanny in cluster.workers.values()]
    arguments = GRID | {"solvers": [(exit_on_first_call, {"marker_path": str(marker)}), "tv"]}
    result = compare(IMAGES, **arguments, scheduler=cluster)
    assert int(marker.read_text()) in worker_pids
    assert not result.failures
    assert list_scores(result) == list_scores(compare(IMAGES, **arguments))


def test_run_waits_for_workers_and_resumes_after_losing_the_scheduler(tmp_path):
    completed_counts = []

    def add_first_worker(message):
        if not completed_counts:
            cluster.scale(1)

    def close_cluster_after_three_jobs(completed, total):
        completed_counts.append(completed)
        if completed == 3:
            cluster.close()

    with (
        start_cluster(worker_count=0, processes=False) as cluster,
        pytest.raises(OSError, match="lost the scheduler"),
    ):
        compare(
            IMAGES,
            **GRID,
            scheduler=cluster.scheduler_address,
            out=tmp_path,
            on_wait=add_first_worker,
            progress=close_cluster_after_three_jobs,
        )
    assert compare(IMAGES, **GRID, out=tmp_path).resumed == len(completed_counts) >= 3


@pytest.mark.parametrize("is_listening", [False, True], ids=["closed-port", "silent-server"])
def test_unreachable_scheduler_gives_a_one_line_error(tmp_path, is_listening):
    write_picture(tmp_path / "camera.png", IMAGES["camera"])
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if is_listening:
            server.listen()
        address = f"127.0.0.1:{server.getsockname()[1]}"
        command = build_command(0.2, ".", "--scheduler", address)
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    (line,) = process.stderr.splitlines()
    assert line.startswith("csimage: no Dask scheduler answers at 127.0.0.1")
    assert process.returncode == 2
    assert not (tmp_path / "results").exists()


def test_user_modules_are_sent_to_the_workers(cluster, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/eager_helper.py").write_text("def back_project(A, y):\n    return A.T @ y\n")
    (tmp_path / "code/lazy_helper.py").write_text("GAIN = 1")
    (tmp_path / "code/custom.py").write_text(
        "import cs_image, eager_helper\n"
        "def solve(A, y):\n    return eager_helper.back_project(A, y)\n"
        "def denoise(image, sigma):\n    from lazy_helper import GAIN\n    return GAIN * image\n"
        "class OneStep(cs_image.Solver):\n    def steps(self, problem):\n"
        "        yield cs_image.Step(problem.op.adjoint(problem.y), 0.0)\n"
    )
    write_picture(tmp_path / "camera.png", IMAGES["camera"])
    solvers = ",".join(f"code/custom.py:{name}" for name in ("solve", "denoise", "OneStep"))
    arguments = "camera.png", "--solver", solvers, "--ratio", "0.3", "--json"
    command = build_command(TIMEOUT_SECONDS, *arguments, "--scheduler", cluster.scheduler_address)
    record = parse_strict_json(subprocess.check_output(command, cwd=tmp_path))
    assert np.ptp([run["psnr_db"] for run in record["runs"]]) < 0.1
