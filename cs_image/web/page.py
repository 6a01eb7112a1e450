"""The layout of the page, and its event handlers."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from pathlib import Path

import gradio as gr

from cs_image.errors import InputError
from cs_image.web import components, views
from cs_image.web.images import DemoImage, read_upload
from cs_image.web.runs import Run, Settings
from cs_image.web.sessions import get_session
from cs_image.web.shutdown import ShutdownGuard

STYLESHEET_PATH = components.STATIC_DIRECTORY / "page.css"
# The result panels by element ID, in display order, with their scripts.
_PANEL_SCRIPTS = {
    "pictures": ["stale.js", "wipe.js"],
    "scores": ["stale.js"],
    "downloads": ["stale.js"],
    "commands": ["stale.js", "copy.js"],
    "convergence": ["stale.js"],
    "histogram": ["stale.js"],
}

type _PanelUpdate = dict[str, str]
"""New HTML for some of the result panels, by element ID."""


def create_theme() -> gr.themes.Base:
    """Create a theme that uses only locally installed fonts."""
    theme = gr.themes.Default(
        primary_hue="sky",
        spacing_size="sm",
        font=[gr.themes.Font("system-ui"), gr.themes.Font("sans-serif")],
        font_mono=[gr.themes.Font("ui-monospace"), gr.themes.Font("monospace")],
    )
    # The default light gray has too little contrast on a projector.
    theme.set(body_text_color_subdued="*neutral_600", block_title_text_color="*neutral_700")
    return theme


class DemoPage:
    """The Gradio app, as `blocks`. Its files stay in `temp_directory`; `guard` stops its runs."""

    def __init__(self, temp_directory: Path, guard: ShutdownGuard) -> None:
        self._temp_directory = temp_directory
        self._guard = guard
        with gr.Blocks(title="csimage", analytics_enabled=False, fill_width=True) as self.blocks:
            self._create_layout()
            self._connect_events()

    def _create_layout(self) -> None:
        self._request_id = gr.Number(0, precision=0, visible=False)
        with gr.Row(elem_id="page"):
            with gr.Column(elem_id="controls", scale=0, min_width=280):
                components.create_title()
                self._upload = gr.File(file_count="multiple", show_label=False, elem_id="upload")
                self._upload_status = components.create_html("upload-status", scripts=["drop.js"])
                self._controls = components.create_controls()
            with gr.Column(elem_id="results", min_width=320):
                self._panels = {
                    panel_id: components.create_html(panel_id, scripts=scripts)
                    for panel_id, scripts in _PANEL_SCRIPTS.items()
                }

    def _connect_events(self) -> None:
        # With a concurrency limit, one tab would wait for another.
        gr.on(
            [self.blocks.load, *(control.change for control in self._controls)],
            self._handle_change,
            inputs=[self._request_id, *self._controls],
            outputs=list(self._panels.values()),
            js=components.create_request_script(self._controls),
            trigger_mode="multiple",
            show_progress="hidden",
            api_visibility="private",
            concurrency_limit=None,
        )
        self._upload.upload(
            self._handle_upload,
            inputs=self._upload,
            outputs=[self._controls.image, self._upload_status, self._upload],
            show_progress="hidden",
            api_visibility="private",
            concurrency_limit=None,
        )

    def _handle_change(
        self,
        request: gr.Request,
        request_id: int,
        image_key: str,
        size: int,
        ratio: float,
        solver: str,
        operator: str,
        wavelet: str,
        keep: float,
        noise: float,
    ) -> Iterator[object]:
        """Start a run, and stream its updates until it ends or a newer request supersedes it."""
        settings = Settings(
            ratio=ratio, solver=solver, operator=operator, wavelet=wavelet, keep=keep, noise=noise
        )
        session = get_session(request.session_hash)
        session.latest_request_id = max(session.latest_request_id, request_id)

        def is_cancelled() -> bool:
            return session.latest_request_id > request_id or self._guard.is_shutting_down

        def generate_updates() -> Iterator[_PanelUpdate]:
            try:
                run = session.start_run(image_key, size, settings, is_cancelled)
                yield from _render_run(run, self._temp_directory)
            except InputError as error:
                yield {"scores": views.render_error(error)}
            except CancelledError:
                return

        for update in self._guard.guard_iterator(generate_updates()):
            if is_cancelled():
                break
            yield {
                self._panels[panel_id]: views.render_panel(html, request_id)
                for panel_id, html in update.items()
            }
        # Gradio resends a run's last update, which could overwrite the first of a newer run.
        yield gr.skip()

    def _handle_upload(self, request: gr.Request, paths: list[str]) -> tuple[object, str, None]:
        """Add the files to the image menu, select the first, and clear the upload component."""
        session = get_session(request.session_hash)
        images, errors = _consume_uploads(paths, self._temp_directory)
        keys = [session.add_upload(image) for image in images]
        status = views.render_upload_status([session.uploads[key] for key in keys], errors)
        if not keys:
            return gr.skip(), status, None
        menu_options = views.render_menu_options(session.image_labels)
        return gr.update(options=menu_options, value=keys[0]), status, None


def _render_run(run: Run, temp_directory: Path) -> Iterator[_PanelUpdate]:
    """Yield the panels for each frame, and afterwards the plots, which are slow to render."""
    for frame in run.iterate_frames():
        update = {
            "pictures": views.render_images(run, frame),
            "scores": views.render_scores(run, frame),
        }
        result = frame.result
        if result is None:
            yield update
            continue
        update["downloads"] = views.render_downloads(run.create_downloads(result, temp_directory))
        update["commands"] = views.render_commands(run.format_commands(result))
        yield update
        yield {"convergence": views.render_convergence(result)}
        settings = run.settings
        yield {
            "histogram": views.render_histogram(run.image, settings.wavelet, settings.keep_fraction)
        }


def _consume_uploads(
    paths: list[str], temp_directory: Path
) -> tuple[list[DemoImage], list[InputError]]:
    """Read and delete the uploaded files. Return the images, and an error for each other file."""
    images = []
    errors = []
    # Gradio stores files with equal names and contents only once, so a path can repeat.
    for path in map(Path, dict.fromkeys(paths)):
        if not path.resolve().is_relative_to(temp_directory.resolve()):
            raise gr.Error("Only uploaded files are read.")
        try:
            images.append(read_upload(path))
        except InputError as error:
            errors.append(error)
        finally:
            path.unlink(missing_ok=True)
    return images, errors
