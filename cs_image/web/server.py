"""The Gradio server, restricted to loopback: no other listener, no other host, no file routes."""

import os
import socket
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from cs_image.errors import InputError
from cs_image.web.shutdown import ShutdownGuard

_LOOPBACK_ADDRESS = "127.0.0.1"
_DEFAULT_PORT = 7860
_ANY_PORT = 0
_MAX_UPLOAD_SIZE = "200mb"


@contextmanager
def serve_demo(port: int | None = None) -> Generator[str]:
    """Serve the page and yield its URL. On exit, stop the solvers and delete every file.

    This affects the whole process: it replaces Gradio's environment variables, and the server's
    thread ends only when the process exits.
    """
    guard = ShutdownGuard()
    port = _find_free_port(port)
    with TemporaryDirectory(prefix="csimage-demo-", ignore_cleanup_errors=True) as directory:
        temp_directory = Path(directory)
        _reset_gradio_environment(temp_directory)
        try:
            with _disable_proxy():
                url = _launch_server(temp_directory, guard, port)
            yield url
        finally:
            guard.shut_down()


def _launch_server(temp_directory: Path, guard: ShutdownGuard, port: int) -> str:
    # Imported only now, because Gradio reads some environment variables on import.
    from cs_image.web.page import STYLESHEET_PATH, DemoPage, create_theme

    _, url, _ = DemoPage(temp_directory, guard).blocks.launch(
        server_name=_LOOPBACK_ADDRESS,
        server_port=port,
        share=False,
        ssr_mode=False,
        enable_monitoring=False,
        max_file_size=_MAX_UPLOAD_SIZE,
        app_kwargs=_create_access_restrictions(),
        prevent_thread_lock=True,
        quiet=True,
        theme=create_theme(),
        css_paths=STYLESHEET_PATH,
        footer_links=[],
    )
    return url


@contextmanager
def _disable_proxy() -> Generator[None]:
    """Bypass any proxy while Gradio sends its startup request to itself.

    The setting is restored afterwards, because a browser that is started later may need it.
    """
    name = "no_proxy"
    previous_value = os.environ.get(name)
    os.environ[name] = "*"
    try:
        yield
    finally:
        del os.environ[name]
        if previous_value is not None:
            os.environ[name] = previous_value


def _find_free_port(requested_port: int | None) -> int:
    """Return `requested_port` if it is free; without one, the default port or else any."""
    candidates = [requested_port] if requested_port else [_DEFAULT_PORT, _ANY_PORT]
    for port in candidates:
        with suppress(OSError), socket.create_server((_LOOPBACK_ADDRESS, port)) as listener:
            return listener.getsockname()[1]
    raise InputError(f"port {requested_port} is in use or reserved; choose another, or omit --port")


def _reset_gradio_environment(temp_directory: Path) -> None:
    """Remove variables set for other Gradio apps, which could publish the page or share files."""
    for name in list(os.environ):
        if name.startswith(("GRADIO_", "SPACE_")) or name == "SYSTEM":
            del os.environ[name]
    os.environ.update(
        GRADIO_ANALYTICS_ENABLED="False",
        GRADIO_RUN_HISTORY="False",
        GRADIO_TEMP_DIR=str(temp_directory),
    )


def _create_access_restrictions() -> dict[str, object]:
    """Return the FastAPI arguments that block file routes and foreign host names."""
    from starlette.middleware import Middleware
    from starlette.middleware.trustedhost import TrustedHostMiddleware
    from starlette.responses import PlainTextResponse
    from starlette.routing import Route

    # Images and downloads are embedded in the page, so it needs neither of these routes.
    forbidden = PlainTextResponse("The demo serves no files.", status_code=403)
    routes = [Route(f"/gradio_api/{name}{{_:path}}", forbidden) for name in ("file", "proxy")]
    # This prevents DNS rebinding, in which a website resolves its own name to this computer.
    host_check = Middleware(TrustedHostMiddleware, allowed_hosts=[_LOOPBACK_ADDRESS, "localhost"])
    return {"routes": routes, "middleware": [host_check]}
