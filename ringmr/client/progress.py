"""A bar for a job that the caller waits for: in a terminal or in Jupyter, and nowhere else."""

import os
import sys
from html import escape
from time import monotonic
from typing import Any

from ringmr.client.rendering import printable
from ringmr.model.reports import JobStatus

QUIET_SECONDS = 1.0  # A job that ends sooner gets no bar.
REDRAW_SECONDS = 0.25
_CELLS = 20
_CLEAR_LINE = "\r\x1b[K"


class Bar:
    def __init__(self) -> None:
        self._began = monotonic()
        self.is_drawn = False

    def draw(self, status: JobStatus) -> None:
        if (seconds := monotonic() - self._began) < QUIET_SECONDS - REDRAW_SECONDS:
            return
        stages = status.stages  # There are none while the job waits for another.
        fraction = status.progress or 0.0
        tasks = f"{sum(stage.done for stage in stages):,}/{sum(stage.tasks for stage in stages):,} tasks"
        text = f"{fraction:4.0%}  {tasks if stages else 'waiting'}  {seconds:.0f} s  {printable(status.name)}"
        if status.waits_for:
            text = f"{seconds:.0f} s  waiting for {printable(status.waits_for)}"
        self.is_drawn = True
        self._draw(fraction, text)

    def _draw(self, fraction: float, text: str) -> None:
        raise NotImplementedError

    def erase(self) -> None:
        raise NotImplementedError


class _TerminalBar(Bar):
    def _draw(self, fraction: float, text: str) -> None:
        from rich.cells import set_cell_size

        # A line that wrapped could not be drawn over.
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        line = set_cell_size(f"[{'#' * int(fraction * _CELLS):{_CELLS}}] {text}", width - 1)
        print(_CLEAR_LINE + line.rstrip(), end="", file=sys.stderr, flush=True)

    def erase(self) -> None:
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


class _JupyterBar(Bar):
    _handle: Any = None

    def _draw(self, fraction: float, text: str) -> None:
        html = f'<progress value="{fraction:.3f}" max="1"></progress> <code>{escape(text)}</code>'
        shown = {"text/html": html, "text/plain": text}
        if self._handle:
            self._handle.update(shown, raw=True)
        else:
            self._handle = sys.modules["IPython.display"].display(shown, raw=True, display_id=True)

    def erase(self) -> None:
        if self._handle:
            self._handle.update({"text/html": "", "text/plain": ""}, raw=True)


def new_bar() -> Bar | None:
    """None where nobody is watching."""
    if os.environ.get("RINGMR_PROGRESS", "").lower() in ("0", "false", "no", "off"):
        return None
    if "IPython.display" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        return _JupyterBar()
    try:
        is_terminal = os.isatty(sys.stderr.fileno())
    except (AttributeError, ValueError, OSError):  # It is closed, or no file.
        return None
    return _TerminalBar() if is_terminal and os.environ.get("TERM") != "dumb" else None
