"""Stop on SIGTERM as on Ctrl-C, so that finished rows are saved."""

import signal
from typing import Any


class Termination:
    """For a command's process. Prefect hands the signal back to this handler once its flow has stopped."""

    def __init__(self) -> None:
        self._received = False
        signal.signal(signal.SIGTERM, self._interrupt)

    def pass_on(self) -> None:
        """End by the signal if it came, which is what its sender waits for."""
        if self._received:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)

    def _interrupt(self, *_: Any) -> None:
        if not self._received:  # A second one must not break off the saving.
            self._received = True
            raise KeyboardInterrupt
