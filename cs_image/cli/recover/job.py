"""The steps that all handlers of ``csimage recover`` share: planning, scoring and saving."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cs_image._util.arrays import Array
from cs_image.cli.console import Record
from cs_image.cli.destination import Companion, Destination, is_file_path
from cs_image.cli.records import describe_measurements, describe_recovery
from cs_image.cli.recover.options import CommonOptions
from cs_image.cli.saving import FileWriter, OutputImage, save_result
from cs_image.files.pictures import check_format
from cs_image.files.provenance import Provenance
from cs_image.imaging.color import resolve_color_mode
from cs_image.imaging.image_data import ImageData
from cs_image.imaging.metrics import check_shapes_match, score
from cs_image.pipeline.measure import Reference
from cs_image.pipeline.results import Reconstruction, Recovery
from cs_image.solvers.config import SolverConfig

DEFAULT_NO_ESTIMATE_REASON = "withheld measurements do not tell it surely enough"
_ARRAY_SUFFIXES = (".npy", ".tif", ".tiff")
_VIEWABLE_CHANNEL_AXES = ((), (1,), (3,))  # The values of shape[2:] that image viewers display.


@dataclass(frozen=True, kw_only=True)
class RecoveryJob:
    """One invocation of ``csimage recover``, without the options of its kind of input."""

    input_path: Path
    options: CommonOptions
    solver_config: SolverConfig
    reference: ImageData | None

    @property
    def title(self) -> str:
        """The title of the progress bar and of the figures."""
        return self.input_path.name

    def create_destination(
        self,
        suffix: str,
        shape: tuple[int, ...],
        *,
        other_inputs: Iterable[Path | None] = (),
        companions: Sequence[Companion] = (),
        stem_suffix: str = "",
        needs_preview: bool = False,
    ) -> Destination:
        """Plan the output files for an image of `shape`.

        Parameters
        ----------
        suffix
            The suffix of the reconstruction if ``--out`` is a directory.
        shape
            The image shape. An array file with a channel count other than 1 or 3 gets a preview.
        other_inputs
            The handler's own input files, which must not be overwritten. None is ignored.
        companions
            The companions that the handler adds to those that the common options imply.
        stem_suffix
            Identifies the recovered part of an input that has several.
        needs_preview
            Whether an array file gets a preview regardless of `shape`.
        """
        output_path = self.options.output_path
        companions = list(companions)
        if (self.options.reference or self.options.error_map) and "comparison" not in companions:
            companions.insert(0, "comparison")
        is_array = not is_file_path(output_path) or output_path.suffix.lower() in _ARRAY_SUFFIXES
        if is_array and (needs_preview or shape[2:] not in _VIEWABLE_CHANNEL_AXES):
            companions.append("preview")

        input_paths = [self.input_path, self.options.reference, *other_inputs]
        provenance = Provenance.from_file(
            self.input_path,
            force=self.options.force,
            protected=[path for path in input_paths if path is not None],
        )
        return Destination(
            output_path=output_path,
            stem=self.input_path.stem + stem_suffix,
            suffix=suffix,
            companions=companions,
            provenance=provenance,
            error_map_path=self.options.error_map,
        )

    def get_reference(self, shape: tuple[int, ...]) -> ImageData | None:
        """Return the reference for an image of `shape`, as grayscale if that is 2-D."""
        if self.reference is None or len(shape) != 2:
            return self.reference
        gray_pixels, _ = resolve_color_mode(self.reference.pixels, "gray")
        return replace(self.reference, pixels=gray_pixels)

    def check_output(
        self, destination: Destination, shape: tuple[int, ...], max_value: float | None
    ) -> None:
        """Check, before solving, that an image of `shape` can be saved and scored.

        A `max_value` of None means that the values are signed or complex.
        """
        check_format(destination.resolve_paths()["reconstruction"], shape, max_value)
        reference = self.get_reference(shape)
        if reference is not None:
            check_shapes_match(reference.pixels.shape, shape)

    def check_reference_scale(self, image: Array) -> None:
        """Raise `InputError` if the reference is evidently in other units than `image`."""
        reference = self.get_reference(image.shape)
        if reference is not None:
            score(reference, image)

    def score_and_save(
        self,
        result: Recovery,
        output_image: OutputImage,
        destination: Destination,
        *,
        notes: Sequence[str] = (),
        no_estimate_reason: str | None = None,
        companion_writers: Mapping[str, FileWriter] | None = None,
    ) -> Record:
        """Score `result` if there is a reference, write its files, and return its record."""
        scores = {}
        reference = self.get_reference(result.image.shape)
        if reference is not None:
            result = Reconstruction.from_recovery(
                result, Reference(reference.pixels, reference.peak), self.solver_config.peak
            )
            scores = result.to_dict()

        notes = list(notes)
        if result.estimated_psnr_db is None:
            reason = no_estimate_reason or DEFAULT_NO_ESTIMATE_REASON
            notes.append(f"no estimate of the error: {reason}")
        elif not self._is_noise_known(result):
            notes.append("the noise was not stated, so the estimate may be off by a few dB")

        output_fields = save_result(
            result, output_image, destination, title=self.title, companion_writers=companion_writers
        )
        if destination.error_map_path is not None and output_fields["error_map"] is None:
            notes.append("no error map, since the picture cannot be trusted to explain the data")
        return {
            **describe_measurements(result.measurements),
            **describe_recovery(result),
            "estimated_psnr_db": result.estimated_psnr_db,
            **scores,
            "notes": notes,
            **output_fields,
        }

    def _is_noise_known(self, result: Recovery) -> bool:
        if self.solver_config.noise is None:
            return result.measurements.spec.noise is not None
        return self.solver_config.noise != "auto"
