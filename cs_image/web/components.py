"""The page's input controls, and the Gradio components that they are built from."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import gradio as gr

from cs_image.catalog import OPERATORS, SOLVERS, Entry
from cs_image.imaging.samples import SAMPLES
from cs_image.web import views
from cs_image.web.images import IMAGE_SIZES
from cs_image.web.runs import AUTOMATIC_SOLVER, Settings
from cs_image.web.sessions import Session

STATIC_DIRECTORY = Path(__file__).parent / "static"
_DEFAULT_IMAGE_SIZE = 256
_WAVELETS = ("haar", "db2", "db4", "db8", "sym4", "sym8", "coif2")
_KEEP_FRACTIONS = (0.2, 0.1, 0.05, 0.02, 0.01)


class Controls(NamedTuple):
    """The input components, in the order in which their values reach the event handler."""

    image: gr.HTML
    size: gr.HTML
    ratio: gr.Slider
    solver: gr.HTML
    operator: gr.HTML
    wavelet: gr.HTML
    keep: gr.HTML
    noise: gr.Slider


def create_controls() -> Controls:
    """Add the controls to the current Gradio layout."""
    defaults = Settings()
    solver_labels = {AUTOMATIC_SOLVER: f"{AUTOMATIC_SOLVER}: lowrank, or mbcs once sparsified"}
    solver_labels |= _format_catalog_labels(SOLVERS)
    keep_labels = {1.0: "off"} | {fraction: f"keep {fraction:.0%}" for fraction in _KEEP_FRACTIONS}

    with gr.Row():
        image = _create_menu("Picture", Session().image_labels, SAMPLES[0], scale=2)
        size = _create_menu("Size", _format_labels(IMAGE_SIZES), _DEFAULT_IMAGE_SIZE)
    ratio = gr.Slider(
        minimum=0.01,
        maximum=1,
        value=defaults.ratio,
        step=0.01,
        label="Ratio",
        info="Share measured",
    )
    solver = _create_menu("Solver", solver_labels, defaults.solver)
    operator = _create_menu("Operator", _format_catalog_labels(OPERATORS), defaults.operator)
    noise = gr.Slider(
        minimum=0,
        maximum=0.2,
        value=defaults.noise,
        step=0.005,
        label="Noise",
        info="σ, where white is 1",
    )
    with gr.Row():
        wavelet = _create_menu("Wavelet", _format_labels(_WAVELETS), defaults.wavelet)
        keep = _create_menu("Sparsification", keep_labels, defaults.keep)
    create_html("hint", _read_static("hint.html"))
    return Controls(
        image=image,
        size=size,
        ratio=ratio,
        solver=solver,
        operator=operator,
        wavelet=wavelet,
        keep=keep,
        noise=noise,
    )


def create_title() -> gr.HTML:
    """Add the page's heading to the current Gradio layout."""
    return create_html("title", _read_static("title.html"))


def create_html(element_id: str, html: str = "", *, scripts: Sequence[str] = ()) -> gr.HTML:
    """Add an unstyled HTML component, which runs `scripts` from ``static/`` when it loads."""
    return gr.HTML(
        html,
        elem_id=element_id,
        js_on_load="".join(_read_static(name) for name in scripts),
        apply_default_css=False,
        padding=False,
    )


def create_request_script(controls: Controls) -> str:
    """Return the JavaScript function that preprocesses the inputs of a request."""
    bounds = [
        {"min": control.minimum, "max": control.maximum} if isinstance(control, gr.Slider) else None
        for control in controls
    ]
    return views.render_template("request.js.jinja", bounds=bounds)


def _create_menu[T](label: str, choices: Mapping[T, str], value: T, *, scale: int = 1) -> gr.HTML:
    """Add a native ``<select>``. Gradio substitutes `caption` and `options` in the browser."""
    return gr.HTML(
        value,
        elem_id=label.lower(),
        html_template=_read_static("menu.html"),
        js_on_load=_read_static("menu.js"),
        apply_default_css=False,
        padding=False,
        scale=scale,
        min_width=80,
        caption=label,
        options=views.render_menu_options(choices),
    )


def _format_labels[T](values: Sequence[T]) -> dict[T, str]:
    return {value: str(value) for value in values}


def _format_catalog_labels(catalog: Mapping[str, Entry]) -> dict[str, str]:
    return {name: f"{name}: {entry.summary}" for name, entry in catalog.items()}


def _read_static(file_name: str) -> str:
    return (STATIC_DIRECTORY / file_name).read_text("utf-8")
