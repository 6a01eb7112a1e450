"""The dynamic parts of the page, rendered from the autoescaping templates in ``templates/``.

Images and downloads are embedded as data URIs, so the server never has to serve a file.
"""

import json
import math
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from io import BytesIO
from threading import Lock

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from cs_image._util.arrays import Array
from cs_image.fitting.fit import fit
from cs_image.pipeline.results import Reconstruction
from cs_image.reports import display
from cs_image.reports.convergence import convergence_figure
from cs_image.reports.fit_figure import fit_figure
from cs_image.reports.style import encode_png
from cs_image.reports.table import format_peak
from cs_image.solvers.factory import create_image_solver
from cs_image.web.images import DemoImage
from cs_image.web.runs import Download, Frame, Run

# The end of the error scale, relative to the display range. It is the same for every run, so that
# a better setting gives a darker map.
_RELATIVE_ERROR_LIMIT = 0.15
_CONVERGENCE_FIGURE_INCHES = (11.5, 2.7)
_matplotlib_lock = Lock()  # Matplotlib is not thread-safe.


def _encode_data_uri(contents: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(contents).decode()}"


def _encode_image_uri(pixels: Array, image_format: str = "png") -> str:
    file = BytesIO()
    # PNG reads only `compress_level`, and JPEG only `quality`.
    Image.fromarray(pixels).save(file, image_format, compress_level=1, quality=85)
    return _encode_data_uri(file.getvalue(), f"image/{image_format}")


def _format_decibels(value: float) -> str:
    return "exact" if value == math.inf else f"{value:.1f} dB"


_environment = Environment(
    loader=PackageLoader("cs_image.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.filters["data_uri"] = _encode_data_uri
_environment.filters["image_uri"] = _encode_image_uri
_environment.filters["decibels"] = _format_decibels


def render_template(template_name: str, /, **context: object) -> str:
    """Render a template of the demo. Every value is HTML-escaped."""
    return _environment.get_template(template_name).render(context)


def render_panel(html: str, request_id: int) -> str:
    """Tag the output of another render function with its request ID, which stale.js reads."""
    return render_template("panel.html.jinja", html=html, request_id=request_id)


def render_menu_options[T](labels: Mapping[T, str]) -> str:
    """Render the entries of a menu. Their values are JSON, so that menu.js can restore the type."""
    options = {json.dumps(value): label for value, label in labels.items()}
    return render_template("menu_options.html.jinja", options=options)


def render_images(run: Run, frame: Frame) -> str:
    """Render the before/after slider, the error map and any adaptive measurement density."""
    reference = run.reference
    min_value, max_value = display.compute_display_range(reference.original, reference.peak)
    error_limit = _RELATIVE_ERROR_LIMIT * (max_value - min_value) or 1.0
    density = run.measurements.density()
    width, height = run.image.size
    return render_template(
        "images.html.jinja",
        aspect_ratio=width / height,
        # A browser cannot keep up with a stream of PNGs, so only the result is lossless.
        image_format="jpeg" if frame.result is None else "png",
        reference_label="Original" if reference.sparsified is None else "Sparsified",
        reference=display.to_display(reference.measured, max_value, min_value=min_value),
        estimate_label="Back-projection" if frame.iteration == 0 else "Reconstruction",
        estimate=display.to_display(frame.image, max_value, min_value=min_value),
        error_map=display.render_error_map(frame.image - reference.measured, error_limit),
        error_limit=error_limit,
        color_scale=display.ERROR_COLORMAP[np.newaxis],
        density_map=None if density is None else display.render_density_map(density),
        density_limit=None if density is None else display.compute_density_limit(density),
    )


def render_scores(run: Run, frame: Frame) -> str:
    """Render the scores, the solver's status, and the notes on the image."""
    return render_template(
        "scores.html.jinja",
        frame=frame,
        measurement_count=run.measurements.count,
        status=_format_status(frame),
        image_label=run.image.label,
        notes=_list_notes(run, frame),
    )


def _format_status(frame: Frame) -> str:
    result = frame.result
    if result is None:
        return "Recovering" if frame.iteration == 0 else f"Recovering: step {frame.iteration}"
    noun = "step" if frame.iteration == 1 else "steps"
    return (
        f"{result.solver}: {result.status} after {frame.iteration:,} {noun}"
        f" in {result.seconds:.2f} s"
    )


def _list_notes(run: Run, frame: Frame) -> list[str]:
    notes = list(run.image.notes)
    if run.reference.peak != 1:
        notes.append(f"PSNR is against a peak of {format_peak(run.reference.peak)}")
    if run.reference.sparsified is not None:
        note = "scores are against the sparsified picture"
        if frame.result is not None:
            psnr = _format_decibels(frame.result.scores_against_original.psnr_db)
            note += f" (against the original, PSNR is {psnr})"
        notes.append(note)
    return notes


def render_error(error: object) -> str:
    """Render an error message as an alert."""
    return render_template("errors.html.jinja", errors=[error])


def render_upload_status(images: Sequence[DemoImage], errors: Sequence[object]) -> str:
    """Render the outcome of an upload. A single valid image needs no message."""
    return render_template("upload_status.html.jinja", images=images, errors=errors)


def render_downloads(downloads: Iterable[Download]) -> str:
    """Render a link for each download."""
    return render_template("downloads.html.jinja", downloads=downloads)


def render_commands(commands: Mapping[str, str]) -> str:
    """Render the result of `Run.format_commands`, with a copy button for each command."""
    return render_template("commands.html.jinja", commands=commands)


def render_convergence(result: Reconstruction) -> str:
    """Render the plot of the solver's convergence metric."""
    traits = create_image_solver(result.solver, options={}).traits
    label = "misfit ‖y − Ax‖ / ‖y‖" if traits.metric_is_relative_residual else "stopping criterion"
    histories = {result.solver: result.history}
    with _matplotlib_lock:
        png = encode_png(convergence_figure(histories, label, size=_CONVERGENCE_FIGURE_INCHES))
    return render_template("plot.html.jinja", title="Convergence", png=png)


@lru_cache(maxsize=16)
def render_histogram(image: DemoImage, wavelet: str, keep: float | None) -> str:
    """Render the histogram of the wavelet coefficients of the channel mean, with its fits."""
    channel_mean = np.atleast_3d(image.data.pixels).mean(axis=2)
    result = fit(channel_mean, wavelet=wavelet, keep=keep)
    with _matplotlib_lock:
        png = encode_png(fit_figure(result))
    return render_template(
        "plot.html.jinja", title="Histogram of the wavelet coefficients", png=png
    )
