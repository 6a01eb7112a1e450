"""The records of `reconstruct`, `measure` and `recover`, and the console report of a record.

The report is rendered from the record, so it contains nothing that ``--json`` omits.
"""

from typing import TYPE_CHECKING

from cs_image.cli.console import Record, print_json, print_line, print_table
from cs_image.reports.table import format_peak

if TYPE_CHECKING:
    from cs_image.pipeline.measurements import Measurements
    from cs_image.pipeline.results import Recovery

# The keys whose values are output paths, in the order in which the report lists them.
_OUTPUT_PATH_KEYS = (
    "file",
    "reconstruction",
    "comparison",
    "animation",
    "diagnostics",
    "preview",
    "wavelengths",
    "error_map",
)
_MAX_CHANNEL_ROWS = 12  # With more channels, the table has only the overall scores.
_SCORE_HEADER = ("Channel", "MSE", "R-SNR dB", "PSNR dB", "SSIM")


def describe_measurements(measurements: Measurements) -> Record:
    """Return the fields of a record that describe the measurements."""
    spec = measurements.spec
    return {
        "shape": spec.shape,
        "measurements": measurements.count,
        "ratio": measurements.ratio,
        "operator": spec.operator,
        "color": spec.color,
        "seed": spec.seed,
    }


def describe_recovery(result: Recovery) -> Record:
    """Return the fields of a record that describe the solver run."""
    return {
        "solver": result.solver,
        "status": str(result.status),
        "misfit": result.misfit,
        "iterations": result.iterations,
        "seconds": result.seconds,
        "noise": result.noise,
        "peak": result.peak,
    }


def print_record(record: Record, *, as_json: bool) -> None:
    """Print `record` as JSON or as a console report."""
    if as_json:
        print_json(record)
        return
    _print_measurement_summary(record)
    if "solver" in record:
        _print_solver_summary(record)
    _print_scores(record)
    for note in record.get("notes", ()):
        print_line(f"Note: {note}")
    for key in _OUTPUT_PATH_KEYS:
        if record.get(key):
            print_line(f"Saved {record[key]}")
    if "error_map_limit" in record:
        limit = record["error_map_limit"]
        print_line(f"In the error map's colours, pale yellow is {limit:g} or more.")


def _print_measurement_summary(record: Record) -> None:
    height, width, *channel_axis = record["shape"]
    channel_count = channel_axis[0] if channel_axis else 1
    color = record["color"] if channel_count in (1, 3) else f"in {channel_count:,} bands"
    print_line(
        f"{record['input']}: {width}×{height} {color}, {record['measurements']:,}"
        f" {record['operator']} measurements (ratio {record['ratio']:.3g})"
    )


def _print_solver_summary(record: Record) -> None:
    noise_suffix = f", allowing for noise of {record['noise']:.3g}" if record["noise"] else ""
    print_line(
        f"{record['solver']}: {record['status']} after {record['iterations']} steps"
        f" in {record['seconds']:.2f} s{noise_suffix}"
    )
    if record["status"] == "stalled":
        print_line(f"The picture leaves {record['misfit']:.1%} of the measurements unexplained.")


def _print_scores(record: Record) -> None:
    """Print the scores against a reference and the estimated PSNR, if the record has them."""
    has_scores = "mse" in record
    estimated_psnr_db = record.get("estimated_psnr_db")
    if has_scores:
        print_line()
        print_table(_SCORE_HEADER, _format_score_rows(record))
        print_line()
    if estimated_psnr_db is not None:
        print_line(f"Estimated PSNR: {estimated_psnr_db:.1f} dB, from withheld measurements")
    if has_scores or estimated_psnr_db is not None:
        print_line(f"PSNR is against a peak of {format_peak(record['peak'])}.")


def _format_score_rows(record: Record) -> list[list[str]]:
    rows = []
    if 1 < len(record["channels"]) <= _MAX_CHANNEL_ROWS:
        rows = [_format_score_row(channel["name"], channel) for channel in record["channels"]]
    if "against_original" in record:
        rows.append(_format_score_row("overall, against the sparsified picture", record))
        rows.append(_format_score_row("overall, against the original", record["against_original"]))
    else:
        rows.append(_format_score_row("overall", record))
    return rows


def _format_score_row(label: str, scores: Record) -> list[str]:
    return [
        label,
        f"{scores['mse']:.3e}",
        f"{scores['rsnr_db']:.2f}",
        f"{scores['psnr_db']:.2f}",
        f"{scores['ssim']:.4f}",
    ]
