"""Stopping the demo's worker threads before the process exits."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from threading import Condition


class ShutdownGuard:
    """Delays shutdown until no worker thread is computing an update.

    Python does not join Gradio's threads, and one that is busy at exit can abort the process.
    """

    def __init__(self) -> None:
        self.is_shutting_down = False
        self._active_count = 0
        self._condition = Condition()

    def shut_down(self) -> None:
        """Signal the workers to stop, and block until they have."""
        with self._condition:
            self.is_shutting_down = True
            self._condition.wait_for(lambda: self._active_count == 0)

    def guard_iterator[T](self, items: Iterator[T]) -> Iterator[T]:
        """Yield `items`, none of which is None, until shutdown.

        `shut_down` waits for an item that is being computed, and no further one is started.
        """
        while True:
            with self._mark_active():
                if self.is_shutting_down:
                    return
                item = next(items, None)
            if item is None:
                return
            yield item

    @contextmanager
    def _mark_active(self) -> Generator[None]:
        with self._condition:
            self._active_count += 1
        try:
            yield
        finally:
            with self._condition:
                self._active_count -= 1
                self._condition.notify_all()
