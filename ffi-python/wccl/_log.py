"""Log lines for the program."""

import atexit
import logging
import os
import threading
import traceback
from collections.abc import Callable

from . import _native

_LEVELS = {
    "error": logging.ERROR,
    "warn": logging.WARNING,
    "info": logging.INFO,
    "debug": logging.DEBUG,
    "trace": logging.DEBUG // 2,
}
_readers: list[threading.Thread] = []


def set_log_callback(callback: Callable[[int, str], object] | None) -> None:
    """Sends the process's log lines to `callback`, such as a logger's `log`, in place of stderr.

    It gets a level of `logging` and a message, on a thread of its own. None sends them to stderr
    again. WCCL_LOG still says which lines there are. The callback that is replaced has had all its
    lines by the time this returns.
    """
    replaced = _readers.copy()
    _readers.clear()
    if callback is None:
        _native.end_log()
    else:
        arguments = (_native.LogLines(), callback)
        _readers.append(
            threading.Thread(None, _read, "wccl-log", arguments, daemon=True)
        )
        _readers[0].start()
    for reader in replaced:
        if reader is not threading.current_thread():
            reader.join()


def _read(lines: _native.LogLines, callback: Callable[[int, str], object]) -> None:
    for level, message in iter(lines.next, None):
        try:
            callback(_LEVELS[level], message)
        except Exception:  # noqa: BLE001  The lines after it must not be lost.
            traceback.print_exc()


atexit.register(set_log_callback, None)
# A forked child has no thread to read its lines.
os.register_at_fork(after_in_child=lambda: set_log_callback(None) if _readers else None)
