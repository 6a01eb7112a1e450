"""``csimage recover --watch``: updating a camera's image while its file of readings grows."""

import signal
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from types import FrameType
from typing import NamedTuple

from cs_image.cli.console import Record, print_diagnostic, print_error, print_json, print_line
from cs_image.cli.progress import show_progress
from cs_image.cli.recover.camera import CameraSession
from cs_image.cli.recover.job import DEFAULT_NO_ESTIMATE_REASON, RecoveryJob
from cs_image.cli.recover.options import CameraOptions
from cs_image.errors import InputError
from cs_image.files.readings import Readings
from cs_image.instruments.camera.live import LiveRun
from cs_image.instruments.camera.patterns import PatternSet
from cs_image.instruments.camera.recovery import CameraRecovery

_POLL_INTERVAL_SECONDS = 0.1
# After this many polls without a change, the writer is assumed to be idle: an unterminated last
# line may then complete the acquisition, and a read error is reported.
_IDLE_POLL_COUNT = 10


class _FileState(NamedTuple):
    size: int
    modified_ns: int


def watch_readings(job: RecoveryJob, options: CameraOptions) -> Record:
    """Update the image until the acquisition is complete or Ctrl-C is pressed.

    Returns the record of the final image, after printing a line for each intermediate one.
    """
    session = CameraSession(job, options)
    live_run = LiveRun.from_config(session.patterns, session.config, job.solver_config)
    print_diagnostic(f"Watching {job.input_path}. Ctrl-C finishes the picture from what is there.")
    if isinstance(session.patterns, PatternSet) and not session.patterns.is_progressive:
        print_diagnostic(
            "For an estimate all through a run, make patterns with --order progressive."
        )

    with _defer_first_interrupt() as interrupted:
        for readings in _poll_readings(session, live_run, interrupted):
            if len(readings.values) != len(live_run.readings.values):
                _update_image(session, live_run, readings)
            if live_run.is_complete:
                break
    if len(live_run.readings.values) == 0:
        raise KeyboardInterrupt

    acquisition = session.create_acquisition(live_run.readings)
    with show_progress(job.title):
        return session.save_result(live_run.finish(), acquisition, is_final=True)


@contextmanager
def _defer_first_interrupt() -> Generator[Event]:
    """Yield an event that the first Ctrl-C sets, so that the current update can finish.

    A second Ctrl-C reaches the previous handler.
    """
    interrupted = Event()
    previous_handler = signal.getsignal(signal.SIGINT)

    def handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, previous_handler)

    signal.signal(signal.SIGINT, handle_interrupt)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def _poll_readings(
    session: CameraSession, live_run: LiveRun, interrupted: Event
) -> Iterator[Readings]:
    """Yield the readings after each change of the input file, and once more when it is idle."""
    reported_error = ""
    for is_idle in _poll_file(session.job.input_path, interrupted):
        try:
            readings = session.read_readings(is_growing=True)
            lacks_last_reading = len(readings.values) + 1 == live_run.expected_reading_count
            if is_idle and lacks_last_reading:
                readings = session.read_readings()
        except InputError as error:
            # A partially written file can be invalid, so polling continues.
            if is_idle and str(error) != reported_error:
                reported_error = str(error)
                print_error(error)
        else:
            yield readings


def _poll_file(path: Path, interrupted: Event) -> Iterator[bool]:
    """Yield False when the file has changed, and True when it has then become idle.

    Nothing is yielded while the file is missing or empty.
    """
    previous_state = None
    unchanged_count = 0
    while not interrupted.is_set():
        state = _get_file_state(path)
        unchanged_count = unchanged_count + 1 if state == previous_state else 0
        previous_state = state
        if state is not None and state.size > 0 and unchanged_count in (0, _IDLE_POLL_COUNT):
            yield unchanged_count == _IDLE_POLL_COUNT
        time.sleep(_POLL_INTERVAL_SECONDS)


def _get_file_state(path: Path) -> _FileState | None:
    if not path.is_file():
        return None
    stat = path.stat()
    return _FileState(size=stat.st_size, modified_ns=stat.st_mtime_ns)


def _update_image(session: CameraSession, live_run: LiveRun, readings: Readings) -> None:
    """Recover, save and report an intermediate image, unless there are too few readings or all."""
    job = session.job
    with show_progress(job.title):
        result = live_run.update(readings)
        if result is None or live_run.is_complete:
            return
        record = session.save_result(result, session.create_acquisition(readings), is_final=False)
    if job.options.as_json:
        print_json({"input": job.input_path, **record})
    else:
        print_line(_format_update(live_run, result, record["estimated_psnr_db"]))


def _format_update(
    live_run: LiveRun, result: CameraRecovery, estimated_psnr_db: float | None
) -> str:
    counts = f"{len(live_run.readings.values):,}"
    if live_run.expected_reading_count:
        counts += f" of {live_run.expected_reading_count:,}"
    counts += " readings"
    if result.rejected:
        counts += f", {len(result.rejected):,} left out"
    if estimated_psnr_db is None:
        return f"{counts}; no estimate: {result.doubt or DEFAULT_NO_ESTIMATE_REASON}"
    return f"{counts}; estimated PSNR {estimated_psnr_db:.1f} dB"
