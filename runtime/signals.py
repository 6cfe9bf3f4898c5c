"""Stop on SIGTERM and SIGHUP as on Ctrl-C, so that finished rows are saved."""

import signal
from threading import current_thread, main_thread
from typing import Any


def hang_up_as_terminate() -> None:
    """A closed terminal then ends a flow as Prefect expects. Under nohup the signal stays ignored."""
    if current_thread() is main_thread() and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))


class Termination:
    """For a command's process. Prefect hands the signal back to this handler once its flow has stopped."""

    def __init__(self) -> None:
        self._received = False
        signal.signal(signal.SIGTERM, self._interrupt)
        hang_up_as_terminate()

    def pass_on(self) -> None:
        """End by the signal if it came, which is what its sender waits for."""
        if self._received:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)

    def _interrupt(self, *_: Any) -> None:
        if not self._received:  # A second one must not break off the saving.
            self._received = True
            raise KeyboardInterrupt
