"""The entry point of the ``csimage`` command and of ``python -m cs_image``."""

import gc
import signal
import sys

# Imports create many long-lived objects. At the default threshold, the garbage collections during
# the imports and at exit take a fifth of the run time for a small image.
_GC_THRESHOLD = 200_000
_SIGINT_EXIT_CODE = 130


def start() -> None:
    """Import and run the command. Ctrl-C exits without a traceback, even during an import."""
    is_interrupted = False

    def handle_interrupt(*_: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, handle_interrupt)
    gc.set_threshold(_GC_THRESHOLD)
    try:
        from cs_image.cli.app import main

        main()
    except BaseException:
        # Extension modules and Numba kernels convert KeyboardInterrupt to other exceptions.
        if is_interrupted:
            sys.exit(_SIGINT_EXIT_CODE)
        raise
    finally:
        gc.freeze()  # Skip the collection at exit.


if __name__ == "__main__":
    start()
