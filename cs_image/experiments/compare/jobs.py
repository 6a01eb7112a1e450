"""Create, schedule and run the jobs of a comparison: one for each image and case."""

import hashlib
import os
import platform
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from threading import Lock
from types import ModuleType
from typing import NamedTuple

import numpy as np

from cs_image._util import parallel
from cs_image._util.arrays import Array, as_float_image
from cs_image.errors import InputError
from cs_image.experiments.compare.cache import JobResult, Record, ResultCache
from cs_image.experiments.compare.fingerprint import hash_array, hash_package_source
from cs_image.experiments.compare.grid import Case, Layout
from cs_image.experiments.compare.inputs import ImageSource
from cs_image.files.pictures import quantize_image
from cs_image.imaging.image_data import ImageData
from cs_image.pipeline.reconstruct import Simulation
from cs_image.reports.contact_sheet import ContactSheet, Tile, encode_tile_pair
from cs_image.solvers.base import Status

ResultCallback = Callable[[JobResult], None]

_WARMUP_ITERATIONS = 2  # Enough to import, compile and load everything that a solver uses.
_warmed_up_keys: set[str] = set()
# A solve uses all cores, so concurrent solves would distort the timings. The locks are keyed by
# PID because a forked child would inherit a held lock without the thread that releases it.
_solve_locks: dict[int, Lock] = {}


@dataclass(frozen=True)
class Job:
    """A self-contained task for any machine. `package_digest` identifies the submitting csimage."""

    pixels: Array
    peak: float
    case: Case
    needs_tiles: bool
    package_digest: str


class Executor:
    """Runs each job synchronously in this process. `DaskExecutor` overrides all methods."""

    def submit(self, job: Job, callback: ResultCallback) -> None:
        """Run `job`, and pass its result to `callback`."""
        callback(run_job(job))

    def wait_for_all(self) -> None:
        """Wait until the callbacks of all submitted jobs have run."""

    def close(self) -> None:
        """Cancel the remaining jobs."""


class _PendingImage(NamedTuple):
    """A record without its "runs", and the results so far by case index. It holds no pixels."""

    record: Record
    results: dict[int, JobResult]


@dataclass(kw_only=True)
class Sweep:
    """Runs every case on every source, loading one image at a time, and fills `sheet`."""

    sources: Sequence[ImageSource]
    cases: Sequence[Case]
    layout: Layout
    executor: Executor
    cache: ResultCache
    resume: bool
    sheet: ContactSheet
    progress: Callable[[int, int], None]
    completed_count: int = 0
    resumed_count: int = 0

    def generate_records(self) -> Iterator[Record]:
        """Yield each source's record as soon as it and all earlier ones are complete."""
        pending: deque[_PendingImage] = deque()
        readable_count = 0
        for source in self.sources:
            image = self._submit_jobs(source, readable_count < self.sheet.max_image_count)
            readable_count += "error" not in image.record
            pending.append(image)
            yield from self._pop_complete_records(pending)
        self.executor.wait_for_all()
        yield from self._pop_complete_records(pending)

    def _submit_jobs(self, source: ImageSource, is_on_sheet: bool) -> _PendingImage:
        try:
            image = source.load_image()
        except (InputError, MemoryError) as error:
            self._report_progress(len(self.cases))
            return _PendingImage({"input": source.name, "error": str(error), "runs": []}, {})
        pixels = _pack_pixels(image.pixels) if image.is_quantized else image.pixels
        pixel_digest, peak = hash_array(pixels), image.peak
        record = {
            "input": source.name,
            "name": source.label,
            "shape": image.pixels.shape,
            # Equal for an integer file and its values as floats, although their jobs differ.
            "digest": pixel_digest if image.is_quantized else hash_array(_pack_pixels(pixels)),
            "notes": image.notes,
        }
        del image  # Only the packed pixels stay in memory during the solves.
        pending = _PendingImage(record, {})
        for index, case in enumerate(self.cases):
            needs_tiles = is_on_sheet and self._has_first_seed(case)
            job = Job(pixels, peak, case, needs_tiles, package_digest=hash_package_source())
            key_parts = job.package_digest, case.cache_key, peak, pixel_digest
            key = hashlib.sha256(repr(key_parts).encode()).hexdigest()
            cached = self.cache.get(key) if self.resume else None
            if cached and (cached.tiles or not needs_tiles):
                pending.results[index] = cached if needs_tiles else JobResult(cached.values)
                self.resumed_count += 1
                self._report_progress(1)
            else:
                self.executor.submit(job, partial(self._store_result, pending, index, key))
        return pending

    def _store_result(self, image: _PendingImage, index: int, key: str, result: JobResult) -> None:
        self.cache.put(key, result)
        image.results[index] = result
        self._report_progress(1)

    def _report_progress(self, job_count: int) -> None:
        self.completed_count += job_count
        self.progress(self.completed_count, len(self.sources) * len(self.cases))

    def _has_first_seed(self, case: Case) -> bool:
        return case.sensing.seed == self.cases[0].sensing.seed

    def _pop_complete_records(self, pending: deque[_PendingImage]) -> Iterator[Record]:
        while pending:
            if "error" in pending[0].record:
                yield pending.popleft().record
            elif len(pending[0].results) == len(self.cases):
                yield self._complete_record(pending.popleft())
            else:
                break

    def _complete_record(self, image: _PendingImage) -> Record:
        runs, tiles = [], []
        for index, case in enumerate(self.cases):
            values, png_pair = image.results[index]
            runs.append({**case.method._asdict(), "seed": case.sensing.seed, **values})
            if self._has_first_seed(case):
                setting = self.layout.format_setting(case.method)
                psnr_or_status = values["status" if "error" in values else "psnr_db"]
                tiles.append(Tile(case.method.label, setting, psnr_or_status, png_pair))
        self.sheet.add_image(image.record["name"], tiles)
        return image.record | {"runs": runs}


def run_job(job: Job, user_modules: tuple[ModuleType, ...] = ()) -> JobResult:
    """Run `job`, and convert exceptions from the operator or the solver to a failed result.

    `user_modules` are made importable first, because a worker does not have their files.
    """
    if job.package_digest != hash_package_source():
        raise InputError("a worker has another version of csimage")
    sys.modules.update({module.__name__: module for module in user_modules})
    try:
        with _solve_locks.setdefault(os.getpid(), Lock()):
            return _reconstruct_image(job)
    except InputError as error:
        return JobResult.from_error(str(error), status="refused")
    except Exception as error:
        return JobResult.from_error(f"{type(error).__name__}: {error}")


def _reconstruct_image(job: Job) -> JobResult:
    image = replace(ImageData.from_array(job.pixels, "hwc"), stored_peak=job.peak)
    simulation = Simulation.measure(image, job.case.sensing)
    _warm_up_solver(job.case, simulation)
    result = simulation.reconstruct(job.case.solver.config)
    if result.status is Status.DIVERGED or not np.isfinite(result.image).all():
        return JobResult.from_error("the solver diverged")
    values = {
        "measurements": simulation.measurements.count,
        "measured_ratio": simulation.measurements.ratio,
        "psnr_db": result.psnr_db,
        "ssim": result.ssim,
        "rsnr_db": result.rsnr_db,
        "mse": result.mse,
        "peak": result.peak,
        "seconds": result.seconds,
        "iterations": result.iterations,
        "status": str(result.status),
        "machine": platform.node(),
        "threads": parallel.get_thread_count(),
    }
    reference = simulation.reference.measured
    tiles = encode_tile_pair(reference, result.image, job.peak) if job.needs_tiles else None
    return JobResult(values, tiles)


def _warm_up_solver(case: Case, simulation: Simulation) -> None:
    """Run a few untimed iterations, once for each method and color mode in this process."""
    key = repr((case.method, case.solver.fingerprint.digest, simulation.measurements.spec.color))
    if key not in _warmed_up_keys:
        result = simulation.reconstruct(
            case.solver.config, lambda progress: progress.iteration >= _WARMUP_ITERATIONS
        )
        # A constant image converges before the solver has loaded its kernels.
        if result.status is Status.CANCELLED or np.ptp(result.original):
            _warmed_up_keys.add(key)


def _pack_pixels(pixels: Array) -> Array:
    """Convert to the smallest unsigned integer type that is lossless, to reduce transfer size."""
    if np.isrealobj(pixels) and pixels.min() >= 0 and pixels.max() <= 1:
        for dtype in (np.uint8, np.uint16):
            samples = quantize_image(pixels, 1.0, dtype)
            if np.array_equal(as_float_image(samples), pixels):
                return samples
    return pixels
