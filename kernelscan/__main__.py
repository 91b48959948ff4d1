"""The entry point. It imports nothing until Ctrl-C can no longer leave a traceback."""

import gc
import os
import signal

# What a shell reports for a program that SIGINT ended.
_INTERRUPTED = 130


def _interrupt(*_: object) -> None:
    """Leave at once. A KeyboardInterrupt inside the import of a C++ extension would abort."""
    if os.isatty(2):
        os.write(2, b"\n")
    os._exit(_INTERRUPTED)


def run() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    # Importing makes many objects and no garbage.
    gc.set_threshold(100_000)
    from kernelscan.cli.main import main

    try:
        main(prog_name="kernelscan")
    finally:
        # Spares the collection at exit.
        gc.freeze()


if __name__ == "__main__":
    run()
