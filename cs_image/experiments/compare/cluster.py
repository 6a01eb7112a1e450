"""Run jobs on a Dask cluster. Each task contains its pixels, so a lost worker loses no data."""

import pickle
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread
from time import monotonic
from uuid import uuid4

import cloudpickle
from distributed import Client, Future, KilledWorker
from distributed.comm import resolve_address

from cs_image.errors import InputError
from cs_image.experiments.compare.cache import JobResult
from cs_image.experiments.compare.fingerprint import pickle_by_value
from cs_image.experiments.compare.jobs import Executor, Job, ResultCallback, run_job

_CONNECT_TIMEOUT_SECONDS = 3
_POLL_INTERVAL_SECONDS = 2  # For the worker count and the connection status.
_MAX_JOBS_PER_WORKER = 2  # One runs while the next is transferred. More would only use memory.


class DaskExecutor(Executor):
    """Submits jobs with backpressure. Callbacks run on the submitting thread."""

    def __init__(self, scheduler: object, on_wait: Callable[[str], None]) -> None:
        self._client = _connect_client(scheduler)
        self._scheduler = scheduler
        self._on_wait = on_wait
        self._callbacks: dict[Future, ResultCallback] = {}
        self._completed: SimpleQueue[Future] = SimpleQueue()
        self._worker_count = 1
        self._next_poll_time = 0.0

    def submit(self, job: Job, callback: ResultCallback) -> None:
        """Wait for capacity, and submit `job`."""
        self._wait_until(
            lambda: len(self._callbacks) < _MAX_JOBS_PER_WORKER * max(self._worker_count, 1)
        )
        with warnings.catch_warnings():
            # Dask recommends `scatter`, but cannot restore scattered data after a worker is lost.
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self._client.submit(_serialize_job(job), key=f"csimage-{uuid4().hex}")
        self._callbacks[future] = callback
        future.add_done_callback(self._completed.put)

    def wait_for_all(self) -> None:
        """Wait until the callbacks of all submitted jobs have run."""
        self._wait_until(lambda: not self._callbacks)

    def close(self) -> None:
        """Cancel the remaining jobs, and leave the cluster running."""
        with suppress(OSError):
            self._client.close(timeout=1)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        self._poll_scheduler()
        while not (condition() and self._completed.empty()):
            with suppress(Empty):
                future = self._completed.get(timeout=_POLL_INTERVAL_SECONDS)
                self._callbacks.pop(future)(self._get_result(future))
                future.release()
            self._poll_scheduler()

    def _poll_scheduler(self) -> None:
        if self._client.status != "running":
            raise self._create_connection_error()
        if monotonic() < self._next_poll_time:
            return
        try:
            worker_count = len(self._client.nthreads())
        except (OSError, CancelledError) as error:
            raise self._create_connection_error() from error
        if self._worker_count and not worker_count:
            self._on_wait(f"The scheduler at {self._scheduler} has no workers; waiting for one.")
        self._worker_count = worker_count
        self._next_poll_time = monotonic() + _POLL_INTERVAL_SECONDS

    def _get_result(self, future: Future) -> JobResult:
        try:
            return future.result()
        except KilledWorker:
            return JobResult.from_error(
                "every worker that ran the job died, possibly out of memory"
            )
        except (OSError, CancelledError) as error:
            raise self._create_connection_error() from error
        except Exception as error:  # `run_job` catches solver errors, so the job never started.
            raise InputError(
                f"the cluster cannot run the jobs ({_summarize_error(error)}); install this version"
                " of csimage on every worker, and restart them"
            ) from error

    def _create_connection_error(self) -> ConnectionError:
        return ConnectionError(
            f"lost the scheduler at {self._scheduler}; restart it, and run again to resume"
        )


def _serialize_job(job: Job) -> Callable[[], JobResult]:
    """Return a task that contains the user's modules, and imports csimage only when it runs.

    The scheduler then needs no csimage, and a worker without it raises instead of crashing.
    """
    solver = job.case.solver
    user_modules = tuple(sys.modules[name] for name in solver.fingerprint.user_modules)
    try:
        with pickle_by_value(user_modules):
            payload = cloudpickle.dumps(partial(run_job, job, user_modules))
    except Exception as error:  # Pickling runs user code.
        raise InputError(
            f"solver {solver.label} cannot be pickled for the workers ({_summarize_error(error)});"
            " create that object when the solver is called"
        ) from error
    return lambda: pickle.loads(payload)()


def _connect_client(scheduler: object) -> Client:
    results: SimpleQueue[Client | None] = SimpleQueue()

    def try_connect() -> None:
        try:
            if isinstance(scheduler, str):
                resolve_address(scheduler)  # A Client with a malformed address cannot be closed.
            results.put(Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False))
        except Exception:
            results.put(None)

    # Dask's timeout excludes the handshake, which a server of another protocol never completes.
    Thread(target=try_connect, daemon=True).start()
    with suppress(Empty):
        if client := results.get(timeout=_CONNECT_TIMEOUT_SECONDS + 1):
            return client
    raise InputError(
        f"no Dask scheduler answers at {scheduler}; use the address that `dask scheduler` prints,"
        " such as tcp://127.0.0.1:8786"
    )


def _summarize_error(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
