"""Simulating measurements in a subprocess, for an operator that is slow to build.

A thread could not be cancelled, and would block every other tab while SciPy holds the GIL.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from tempfile import TemporaryFile

from cs_image.errors import InputError
from cs_image.imaging.image_data import ImageData
from cs_image.pipeline.config import SensingConfig
from cs_image.pipeline.measure import Reference, simulate_measurements
from cs_image.pipeline.measurements import Measurements

_POLL_INTERVAL_SECONDS = 0.05


def simulate_in_subprocess(
    image: ImageData, config: SensingConfig, is_cancelled: Callable[[], bool]
) -> tuple[Measurements, Reference]:
    """Run `simulate_measurements` in a subprocess.

    Once `is_cancelled` returns True, the subprocess is killed and `CancelledError` is raised.
    """
    with TemporaryFile() as request_file, TemporaryFile() as response_file:
        pickle.dump((image, config), request_file)
        request_file.seek(0)
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=request_file,
            stdout=response_file,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Otherwise it would receive Ctrl-C and print a traceback.
        ) as process:
            _wait_for_exit(process, is_cancelled)
        if process.returncode != 0:
            raise InputError(
                f"measuring failed with exit code {process.returncode}, possibly for lack of"
                " memory; choose a lower ratio"
            )
        response_file.seek(0)
        response = pickle.load(response_file)
    if isinstance(response, InputError):
        raise response
    return response


def _wait_for_exit(process: subprocess.Popen[bytes], is_cancelled: Callable[[], bool]) -> None:
    try:
        while process.returncode is None:
            if is_cancelled():
                raise CancelledError
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_INTERVAL_SECONDS)
    finally:
        process.kill()


def _handle_request() -> None:
    """Read the arguments from stdin, and write the result or the `InputError` to stdout."""
    image, config = pickle.load(sys.stdin.buffer)
    response: tuple[Measurements, Reference] | InputError
    try:
        response = simulate_measurements(image, config)
    except InputError as error:
        response = error
    pickle.dump(response, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)


if __name__ == "__main__":
    _handle_request()
