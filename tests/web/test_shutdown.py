"""The demo's shutdown guard."""

import threading

from cs_image.web.shutdown import ShutdownGuard


def test_shutdown_waits_for_current_item_and_starts_no_other():
    guard = ShutdownGuard()
    shutdown_thread = threading.Thread(target=guard.shut_down)

    def generate_items():
        shutdown_thread.start()
        while not guard.is_shutting_down:
            shutdown_thread.join(0.01)
        # This gives a faulty guard time to return. A correct one passes with any delay.
        shutdown_thread.join(0.05)
        yield "blocked" if shutdown_thread.is_alive() else "returned"
        yield "second item"

    assert list(guard.guard_iterator(generate_items())) == ["blocked"]
    shutdown_thread.join()
