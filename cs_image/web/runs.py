"""One run of the demo: its settings, its intermediate frames, and its downloads."""

import math
import shlex
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import NamedTuple

from cs_image._util.arrays import Array
from cs_image.catalog import OPERATORS, SOLVERS, Default
from cs_image.errors import InputError
from cs_image.files.pictures import write_picture
from cs_image.imaging.metrics import Scores, compute_scores
from cs_image.imaging.samples import SAMPLES
from cs_image.pipeline.config import SensingConfig
from cs_image.pipeline.progress import Progress
from cs_image.pipeline.reconstruct import Simulation, reconstruct
from cs_image.pipeline.results import Reconstruction
from cs_image.solvers.config import SolverConfig
from cs_image.web.images import DemoImage, downscale_image, load_sample
from cs_image.web.measurement_process import simulate_in_subprocess

AUTOMATIC_SOLVER = "automatic"
_MIN_FRAME_INTERVAL_SECONDS = 0.08
_MAX_PIXELS_PER_SECOND = 1.3e6  # Above this rate, the browser falls behind the frames.
_MAX_GAUSSIAN_PIXEL_COUNT = 64 * 64  # A larger dense matrix takes minutes to build.


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The values of the page's controls, other than the image and its size.

    `keep` is 1 for no sparsification. `noise` is a standard deviation relative to the peak.
    """

    ratio: float = Default.ratio
    solver: str = AUTOMATIC_SOLVER
    operator: str = Default.operator
    wavelet: str = Default.wavelet
    keep: float = 1.0
    noise: float = 0.0

    @property
    def keep_fraction(self) -> float | None:
        """The `keep` of the library, which is None for no sparsification."""
        return None if self.keep == 1 else self.keep

    def to_sensing_config(self, peak: float) -> SensingConfig:
        """Return the sensing configuration for an image with this `peak`."""
        # Rounded, so that the displayed command is short and still reproduces the run exactly.
        noise_std = float(f"{self.noise * peak:.6g}")
        return SensingConfig(
            ratio=self.ratio,
            operator=self.operator,
            wavelet=self.wavelet,
            keep=self.keep_fraction,
            noise=noise_std,
        )

    def to_solver_config(self) -> SolverConfig:
        """Return the solver configuration."""
        return SolverConfig(solver=None if self.solver == AUTOMATIC_SOLVER else self.solver)


@dataclass(frozen=True)
class Frame:
    """The estimate after an iteration; 0 is the back-projection. Only the last has a `result`."""

    iteration: int
    image: Array
    scores: Scores
    result: Reconstruction | None = None


class Download(NamedTuple):
    """A file that the page offers."""

    label: str
    file_name: str
    contents: bytes


class Run:
    """A simulation of one image. The constructor measures it, and `iterate_frames` recovers it.

    The constructor raises `CancelledError` if `is_cancelled` returns True during a slow
    measurement.
    """

    def __init__(
        self, image: DemoImage, settings: Settings, is_cancelled: Callable[[], bool] = lambda: False
    ) -> None:
        self.image = image
        self.settings = settings
        self._is_cancelled = is_cancelled
        self._sensing_config = settings.to_sensing_config(image.data.peak)
        self._solver_config = settings.to_solver_config()
        self._simulation = self._measure_image()
        self.measurements = self._simulation.measurements
        self.reference = self._simulation.reference

    def _measure_image(self) -> Simulation:
        if self._sensing_config.operator != "gaussian":
            return Simulation.measure(self.image.data, self._sensing_config)
        width, height = self.image.size
        if width * height > _MAX_GAUSSIAN_PIXEL_COUNT:
            raise InputError(
                f"a dense gaussian matrix is too slow at {width}×{height}; choose the size 64,"
                " or the operator uniform, which gives similar results"
            )
        measurements, reference = simulate_in_subprocess(
            self.image.data, self._sensing_config, self._is_cancelled
        )
        return Simulation(measurements, reference)

    def iterate_frames(self) -> Iterator[Frame]:
        """Yield the back-projection, the solver's latest iterates, and finally the result.

        The solver runs in a thread and never waits for the consumer. It stops within one
        iteration, and no result is yielded, once the run is cancelled or the iterator is closed.
        """
        latest_progress: Progress | None = None
        is_closed = Event()

        def store_progress(progress: Progress) -> bool:
            nonlocal latest_progress
            latest_progress = progress
            return is_closed.is_set() or self._is_cancelled()

        pixel_count = math.prod(self.image.size)
        frame_interval = max(_MIN_FRAME_INTERVAL_SECONDS, pixel_count / _MAX_PIXELS_PER_SECOND)
        frame = self._create_frame(0, self.measurements.back_projection())
        with ThreadPoolExecutor(1, thread_name_prefix="csimage-demo") as executor:
            future = executor.submit(
                self._simulation.reconstruct, self._solver_config, store_progress
            )
            try:
                yield frame
                while not wait([future], frame_interval).done and not self._is_cancelled():
                    progress = latest_progress  # The solver's thread may replace it at any time.
                    if progress is not None and progress.iteration > frame.iteration:
                        frame = self._create_frame(progress.iteration, progress.picture())
                        yield frame
            finally:
                is_closed.set()
        if not self._is_cancelled():
            result = future.result()
            yield Frame(result.iterations, result.image, result.scores, result)

    def _create_frame(self, iteration: int, estimate: Array) -> Frame:
        scores = compute_scores(self.reference.measured, estimate, self.reference.peak)
        return Frame(iteration, estimate, scores)

    @property
    def _measurement_file_name(self) -> str:
        # A browser renames a second download of the same name, and the displayed command would
        # then read the first. A checksum of the configuration keeps the names distinct.
        checksum = zlib.crc32(repr(self._sensing_config).encode())
        return f"{self.image.stem}-{checksum:08x}.npz"

    def create_downloads(self, result: Reconstruction, temp_directory: Path) -> list[Download]:
        """Encode the input and the results exactly as the command line would write them."""
        data = self.image.data
        with TemporaryDirectory(dir=temp_directory) as directory:
            paths = {
                "Input": Path(directory, self.image.file_name),
                "Reconstruction": Path(directory, f"{self.image.stem}-reconstruction{data.suffix}"),
                "Side by side": Path(directory, f"{self.image.stem}-comparison.png"),
                "Measurements": Path(directory, self._measurement_file_name),
            }
            for label, pixels in (("Input", data.pixels), ("Reconstruction", result.image)):
                write_picture(paths[label], pixels, depth=data.depth, white=1, profile=data.profile)
            write_picture(paths["Side by side"], result.side_by_side(self.image.file_name))
            self.measurements.save(paths["Measurements"])
            return [Download(label, path.name, path.read_bytes()) for label, path in paths.items()]

    def format_commands(self, result: Reconstruction) -> dict[str, str]:
        """Return the commands that reproduce `result`, by the label of the download they read."""
        config = self._sensing_config
        option_values = {
            "--ratio": config.ratio,
            "--solver": self._solver_config.solver,
            "--operator": config.operator,
            "--wavelet": config.wavelet,
            "--keep": config.keep,
            "--noise": config.noise or None,
        }
        reconstruct_command = ["csimage", "reconstruct", self.image.file_name]
        for flag, value in option_values.items():
            if value is not None:
                reconstruct_command += [flag, str(value)]
        recover_command = ["csimage", "recover", self._measurement_file_name]
        recover_command += ["--solver", result.solver]
        return {
            "Input": shlex.join(reconstruct_command),
            "Measurements": shlex.join(recover_command),
        }


def warm_up_kernels() -> None:
    """Load or compile every kernel, so that no later choice on the page has to wait for one."""
    pixels = downscale_image(load_sample(SAMPLES[0]), 32).data.pixels
    for solver in SOLVERS:
        reconstruct(pixels, solver=solver, max_iter=4)
    for operator in OPERATORS:
        reconstruct(pixels, operator=operator, keep=0.1, max_iter=4)
