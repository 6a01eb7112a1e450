"""Drivers for the demo's server, and for its page in Chromium or Firefox."""

import json
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import psutil

# Only a failing test waits this long, so it can be generous enough for a heavily loaded machine.
TIMEOUT_SECONDS = 300
DESKTOP_SIZE = (1366, 768)
PANELS = ["pictures", "scores", "downloads", "commands", "convergence", "histogram"]
SLIDER_SELECTOR = "input[type=range]"
DEMO_COMMAND = [sys.executable, "-m", "cs_image", "demo", "--no-browser"]

# Python imports this module at startup, in the server and in its subprocesses. The measurement
# subprocess that consumes the request file blocks until it is killed or the server has exited.
BLOCKING_SITECUSTOMIZE = """
import os, pathlib, sys, time

if "cs_image.web.measurement_process" in sys.orig_argv:
    directory = pathlib.Path(__file__).parent
    server_pid = os.getppid()
    try:
        (directory / "block-next").rename(directory / f"blocked-{os.getpid()}")
    except FileNotFoundError:
        pass
    else:
        while os.getppid() == server_pid:
            time.sleep(0.1)
        os._exit(1)
"""


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        value = condition()
        if value:
            return value
        assert time.monotonic() < deadline, f"condition not met within {TIMEOUT_SECONDS} s"
        time.sleep(0.05)


@dataclass(frozen=True, kw_only=True)
class DemoServer:
    """A running ``csimage demo``. `hook_directory` contains `BLOCKING_SITECUSTOMIZE`."""

    process: subprocess.Popen
    port: int
    working_directory: Path
    temp_directory: Path
    hook_directory: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    def send_get_request(self, path, headers=None):
        """Return the status code and the body of the response."""
        connection = HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request("GET", path, headers=headers or {})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def start_blocked_measurement(self, tab):
        """Start a gaussian run in `tab` whose subprocess never finishes, and return the process."""
        tab.set_controls(size=64, picture="camera", solver="mbcs", operator="multilevel", ratio=0.9)
        tab.wait_for_command("camera-64x64.png --ratio 0.9 --solver mbcs --operator multilevel")
        (self.hook_directory / "block-next").touch()
        tab.set_controls(operator="gaussian")
        (marker,) = wait_until(lambda: list(self.hook_directory.glob("blocked-*")))
        marker.unlink()
        return psutil.Process(int(marker.name.removeprefix("blocked-")))


class Tab:
    """A tab that shows the demo. Playwright cannot drive a stock Firefox, hence two subclasses."""

    def evaluate(self, expression):
        raise NotImplementedError

    def evaluate_all(self, selector, expression):
        """Evaluate a JavaScript `expression` of `element` for each match of `selector`."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{elements}.map(element => {expression})")

    def get_text(self, selector):
        return "".join(self.evaluate_all(selector, "element.textContent"))

    def get_bounding_boxes(self, selector):
        boxes = self.evaluate_all(selector, "element.getBoundingClientRect().toJSON()")
        return [SimpleNamespace(**box) for box in boxes]

    def list_dimmed_panels(self):
        is_dimmed = "getComputedStyle(element).opacity < 0.5"
        return [
            panel
            for panel in PANELS
            if self.evaluate_all(f"#{panel} [data-run]", is_dimmed) == [True]
        ]

    def set_controls(self, **values):
        """Set menus by element ID, or the ratio slider, and wait until a request has been sent."""
        previous_request_id = self.evaluate("window.newestRequest")
        has_changed = False
        for name, value in values.items():
            selector = f"{SLIDER_SELECTOR}[max='1']" if name == "ratio" else f"#{name} select"
            event_type = "input" if name == "ratio" else "change"
            (previous_value,) = self.evaluate_all(selector, "JSON.parse(element.value)")
            has_changed |= previous_value != value
            self.evaluate_all(
                selector,
                f"""(element.value = {json.dumps(json.dumps(value))},
                    element.dispatchEvent(new Event("{event_type}", {{bubbles: true}})))""",
            )
        if has_changed:
            wait_until(lambda: self.evaluate("window.newestRequest") != previous_request_id)

    def wait_for_result(self, text):
        """Wait until the scores of the newest request are final and contain `text`."""
        wait_until(lambda: text in self.get_text("#scores :not([inert]) > * > .done"))

    def wait_for_command(self, text):
        """Wait until the commands of the newest request contain `text`."""
        wait_until(lambda: text in self.get_text("#commands :not([inert]) > [data-run]"))

    def wait_for_all_panels(self):
        """Wait until the last panel belongs to the newest request, and none is dimmed."""
        is_current = "!element.closest('[inert]')"
        wait_until(lambda: self.evaluate_all("#histogram [data-run]", is_current) == [True])
        wait_until(lambda: not self.list_dimmed_panels())


class ChromiumTab(Tab):
    def __init__(self, context, url):
        self.page = context.new_page()
        self.page.goto(url)

    def evaluate(self, expression):
        return self.page.evaluate(expression)

    def press_key(self, key):
        self.page.keyboard.press(key)

    def resize_viewport(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def upload_files(self, *paths):
        self.page.locator("#upload input[type=file]").set_input_files(paths)


class FirefoxTab(Tab):
    def __init__(self, driver, url):
        self.driver = driver
        self.resize_viewport(*DESKTOP_SIZE)
        driver.navigate(url)

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}", sandbox=None)

    def press_key(self, key):
        from marionette_driver.keys import Keys

        code = getattr(Keys, key.replace("Arrow", "Arrow_").upper())
        self.driver.actions.sequence("key", "keyboard").key_down(code).key_up(code).perform()

    def resize_viewport(self, width, height):
        """Resize the content pane, because the window cannot be as narrow as a phone."""
        style = f"width: {width}px; height: {height}px; contain: size"
        with self.driver.using_context("chrome"):
            self.driver.execute_script(f"gBrowser.selectedBrowser.style = '{style}'")
        wait_until(lambda: self.evaluate("[innerWidth, innerHeight]") == [width, height])

    def upload_files(self, *paths):
        file_input = self.driver.find_element("css selector", "#upload input[type=file]")
        file_input.send_keys("\n".join(map(str, paths)))
