"""A demo server, and browser tabs that show its page. They are shared within a test module."""

import os
import shutil
import socket
import subprocess
from dataclasses import dataclass

import pytest

from support.browser import (
    BLOCKING_SITECUSTOMIZE,
    DEMO_COMMAND,
    DESKTOP_SIZE,
    TIMEOUT_SECONDS,
    ChromiumTab,
    DemoServer,
    FirefoxTab,
    find_free_port,
)


@dataclass
class ChromiumSession:
    """The first tab, with the requests and the uncaught errors of all tabs."""

    tab: ChromiumTab
    request_urls: list[str]
    page_errors: list[object]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A server that starts among environment variables meant for another Gradio app."""
    working_directory = tmp_path_factory.mktemp("working")
    temp_directory = tmp_path_factory.mktemp("temp")
    for directory in (working_directory, temp_directory):
        (directory / "private.txt").write_text("private")
    hook_directory = tmp_path_factory.mktemp("hooks")
    (hook_directory / "sitecustomize.py").write_text(BLOCKING_SITECUSTOMIZE)
    python_path = filter(None, [str(hook_directory), os.environ.get("PYTHONPATH")])

    # The socket is bound but does not listen, so every proxied request is refused.
    with socket.socket() as proxy_socket:
        proxy_socket.bind(("127.0.0.1", 0))
        proxy_url = f"http://127.0.0.1:{proxy_socket.getsockname()[1]}"
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(python_path),
            "TMPDIR": str(temp_directory),
            "GRADIO_TEMP_DIR": str(working_directory),
            "GRADIO_ALLOWED_PATHS": f"{working_directory},{temp_directory}",
            "GRADIO_SERVER_NAME": "127.0.0.2",
            "GRADIO_ANALYTICS_ENABLED": "True",
            "GRADIO_ROOT_PATH": "/elsewhere",
            "GRADIO_NUM_WORKERS": "1",
            "http_proxy": proxy_url,
            "https_proxy": proxy_url,
            "no_proxy": "",
        }
        port = find_free_port()
        with subprocess.Popen(
            [*DEMO_COMMAND, "--port", str(port)],
            cwd=working_directory,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                server = DemoServer(
                    process=process,
                    port=port,
                    working_directory=working_directory,
                    temp_directory=temp_directory,
                    hook_directory=hook_directory,
                )
                first_line = process.stdout.readline()
                assert server.url in first_line, process.communicate(timeout=TIMEOUT_SECONDS)
                yield server
            finally:
                process.kill()


@pytest.fixture(scope="module")
def chromium_session(server):
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium")
    if executable is None:
        pytest.skip("Chromium is not on PATH")
    width, height = DESKTOP_SIZE
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=executable, timeout=TIMEOUT_SECONDS * 1000
        )
        context = browser.new_context(
            viewport={"width": width, "height": height},
            permissions=["clipboard-read", "clipboard-write"],
        )
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        request_urls = []
        page_errors = []
        context.on("request", lambda request: request_urls.append(request.url))
        context.on("weberror", lambda web_error: page_errors.append(web_error.error))
        tab = ChromiumTab(context, server.url)
        tab.wait_for_all_panels()
        yield ChromiumSession(tab, request_urls, page_errors)


@pytest.fixture
def chromium(chromium_session, server):
    """The first Chromium tab. A script error or a request to another host fails the test."""
    yield chromium_session.tab
    assert chromium_session.page_errors == []
    local_prefixes = (server.url, "data:")
    urls = chromium_session.request_urls
    assert [url for url in urls if not url.startswith(local_prefixes)] == []


@pytest.fixture(scope="module")
def second_tab(chromium_session, server):
    tab = ChromiumTab(chromium_session.tab.page.context, server.url)
    tab.wait_for_result("camera")
    return tab


@pytest.fixture(scope="module")
def firefox(server, tmp_path_factory):
    marionette = pytest.importorskip("marionette_driver.marionette")
    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    if executable is None:
        pytest.skip("Firefox is not on PATH")
    profile_directory = tmp_path_factory.mktemp("firefox")
    driver = marionette.Marionette(
        app="fxdesktop",
        bin=executable,
        port=find_free_port(),
        headless=True,
        startup_timeout=TIMEOUT_SECONDS,
        app_args=["--remote-allow-system-access"],  # `resize_viewport` needs this.
        prefs={"network.dns.disabled": True, "network.proxy.type": 0},  # No other host is reached.
        workspace=str(profile_directory),
        gecko_log=str(profile_directory),
    )
    try:
        driver.start_session({"strictFileInteractability": False})
        width, height = DESKTOP_SIZE
        driver.set_window_rect(width=width + 50, height=height + 150)
        tab = FirefoxTab(driver, server.url)
        tab.wait_for_all_panels()
        yield tab
    finally:
        driver.cleanup()


@pytest.fixture(params=["chromium", "firefox"])
def tab(request):
    """A tab of either browser, showing the result of settings that are fast to solve."""
    tab = request.getfixturevalue(request.param)
    tab.set_controls(size=64, picture="camera", solver="mbcs", operator="multilevel", ratio=0.25)
    tab.wait_for_command("camera-64x64.png --ratio 0.25 --solver mbcs --operator multilevel")
    tab.wait_for_result("1,024")
    return tab
