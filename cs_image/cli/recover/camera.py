"""``csimage recover`` for the readings of a single-pixel camera."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cs_image.catalog import ORDERS
from cs_image.cli.console import Record
from cs_image.cli.destination import Companion, Destination
from cs_image.cli.options import parse_size
from cs_image.cli.progress import show_progress
from cs_image.cli.recover.job import RecoveryJob
from cs_image.cli.recover.options import CameraOptions
from cs_image.cli.saving import OutputImage
from cs_image.errors import InputError
from cs_image.files.output import atomic_write
from cs_image.files.pictures import check_format
from cs_image.files.provenance import Provenance
from cs_image.files.readings import Readings, read_frequencies, read_patterns, read_readings
from cs_image.imaging.image_data import ImageData, get_default_suffix
from cs_image.instruments.camera.acquisition import (
    Acquisition,
    PatternSource,
    list_expected_reading_counts,
    match_readings,
)
from cs_image.instruments.camera.config import CameraConfig
from cs_image.instruments.camera.patterns import PatternSet
from cs_image.instruments.camera.recovery import CameraRecovery, recover_acquisition


def recover_from_readings(job: RecoveryJob, options: CameraOptions) -> Record:
    """Recover and save the image of a finished acquisition, and return its record."""
    session = CameraSession(job, options)
    acquisition = session.create_acquisition(session.read_readings())
    with show_progress(job.title) as callback:
        result = recover_acquisition(acquisition, session.config, job.solver_config, callback)
        return session.save_result(result, acquisition, is_final=True)


class CameraSession:
    """Reads one file of readings and saves its results, once or after each change of the file."""

    def __init__(self, job: RecoveryJob, options: CameraOptions) -> None:
        assert options.patterns is not None
        self.job = job
        self.config = _create_camera_config(options)
        self.patterns = _load_patterns(options.patterns, options, self.config.size)
        self._options = options
        self._patterns_path = Path(options.patterns)
        # Both are set by `create_acquisition`, because they depend on the readings.
        self._destination: Destination | None = None
        self._is_float_output = False

    def read_readings(self, *, is_growing: bool = False) -> Readings:
        """Read the input file. If it `is_growing`, an unterminated last line is ignored."""
        path = self.job.input_path
        return read_readings(
            path,
            variable=self._options.variable,
            columns=self._options.columns or (),
            decimal=self._options.decimal,
            skip_rows=self._options.skip_rows or 0,
            contains_patterns=self._patterns_path.resolve() == path.resolve(),
            expected_counts=list_expected_reading_counts(self.patterns),
            is_growing=is_growing,
        )

    def create_acquisition(self, readings: Readings) -> Acquisition:
        """Match `readings` to the patterns, and check that the resulting image can be saved."""
        acquisition = match_readings(readings, self.patterns, self.config)
        channel_count = acquisition.readings.values.shape[1]
        shape = (1, 1, channel_count)  # The output format depends only on the channel count.
        is_complex = acquisition.requires_complex_image or self.config.is_complex
        if self._destination is None:
            self._destination = self._create_destination(
                ".npy" if is_complex else get_default_suffix(shape, 8),
                shape,
                has_wavelengths=bool(acquisition.readings.wavelengths),
            )
        path = self._destination.resolve_paths()["reconstruction"]
        output_format = check_format(path, shape, None if is_complex else 1.0)
        self._is_float_output = "float" in output_format.depths
        return acquisition

    def save_result(
        self, result: CameraRecovery, acquisition: Acquisition, *, is_final: bool
    ) -> Record:
        """Score and save `result`, and return its record."""
        notes = list(result.notes)
        reference = self.job.get_reference(result.image.shape)
        if reference is not None:
            result = result.fit_to_reference(reference.pixels)
            notes.append("gain and offset were fitted to the reference")

        record = self.job.score_and_save(
            result,
            self._create_output_image(result, reference),
            self._get_destination(is_final=is_final),
            notes=notes,
            no_estimate_reason=result.doubt,
            companion_writers={
                "diagnostics": partial(_write_diagnostics, result, self.job.title),
                "wavelengths": partial(_write_wavelengths, acquisition.readings.wavelengths),
            },
        )
        values_per_element = 2 if np.iscomplexobj(result.image) else 1
        return record | {
            "measurements": result.measurement_count,
            "ratio": result.measurement_count / (result.image.size * values_per_element),
            "shape": result.image.shape,
            "operator": "camera",
            "readings": len(acquisition.readings.values),
            "rejected": result.fault_report.get_line_numbers(result.rejected),
            "drift": result.drift,
            "final": is_final,
        }

    def _create_destination(
        self, suffix: str, shape: tuple[int, ...], *, has_wavelengths: bool
    ) -> Destination:
        destination = self.job.create_destination(
            suffix,
            shape,
            other_inputs=[self._patterns_path],
            companions=["diagnostics"] if self._options.diagnostics else [],
        )
        if has_wavelengths:
            return replace(destination, companions=[*destination.companions, "wavelengths"])
        return destination

    def _get_destination(self, *, is_final: bool) -> Destination:
        destination = self._destination
        assert destination is not None
        if is_final:
            # The file may have grown since the destination was created, so add its current state.
            current = Provenance.from_file(self.job.input_path, force=False, protected=())
            inputs = destination.provenance.inputs | current.inputs
            return replace(destination, provenance=replace(destination.provenance, inputs=inputs))
        # An intermediate result skips the outputs that are slow to produce.
        companions: list[Companion] = []
        if self.job.reference is not None:
            companions.append("comparison")
        if "preview" in destination.companions:
            companions.append("preview")
        return replace(destination, companions=companions, error_map_path=None)

    def _create_output_image(
        self, result: CameraRecovery, reference: ImageData | None
    ) -> OutputImage:
        # Without a reference the gain is unknown, so an 8-bit file gets a contrast stretch.
        needs_stretch = reference is None and not self._is_float_output
        return OutputImage(
            pixels=result.stretched() if needs_stretch else result.image,
            depth="float" if self._is_float_output else 8,
            max_value=1 if reference is None else reference.peak,
        )


def _create_camera_config(options: CameraOptions) -> CameraConfig:
    return CameraConfig(
        size=None if options.size is None else parse_size("size", options.size),
        pairs=True if options.pairs else None,  # Without --pairs, pairs are detected.
        dark=options.dark,
        ratio=options.ratio,
        column_major=options.column_major,
        flip=options.flip,
        seed=options.seed or 0,
        is_complex=options.is_complex,
        repair=not options.no_repair,
    )


def _load_patterns(
    source: str, options: CameraOptions, size: tuple[int, int] | None
) -> PatternSource:
    """Interpret the value of ``--patterns``: an order name, a pattern set or an array file."""
    path = Path(source)
    if options.steps is not None:
        if size is None or not path.is_file() or path.suffix == ".json":
            raise InputError(
                f"--steps {options.steps} requires --size, and a file of frequencies as --patterns"
            )
        frequencies = read_frequencies(path, options.patterns_variable)
        return PatternSet.plan(size, basis="fourier", steps=options.steps, order=frequencies)
    if source in ORDERS:
        return source
    if not path.exists() and not path.suffix:
        raise InputError(
            f"--patterns {source} is not a directory, a file or an order;"
            f" the orders are {', '.join(ORDERS)}"
        )
    if path.is_dir() or path.suffix == ".json":
        return PatternSet.load(path)
    return read_patterns(path, options.patterns_variable)


def _write_diagnostics(result: CameraRecovery, title: str, path: Path) -> None:
    from cs_image.reports.style import save_figure

    save_figure(result.diagnostics(title), path)


def _write_wavelengths(wavelengths: Sequence[float], path: Path) -> None:
    lines = ["band,wavelength\n"]
    lines += [f"{channel},{wavelength!r}\n" for channel, wavelength in enumerate(wavelengths)]
    with atomic_write(path) as file:
        file.write("".join(lines).encode())
