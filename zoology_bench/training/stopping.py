"""How a training process stops: on a signal, or when the process that started it has gone."""

import os
import signal
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

INTERRUPTED = 130  # the exit code
SAVE_SECONDS = 3  # that a process which must end still gets for its checkpoint


@contextmanager
def handling(handler: Callable[..., object], *numbers: int) -> Iterator[None]:
    """Handles those signals, unless they are being ignored or this is not the main thread."""
    wanted = [n for n in numbers if _in_main_thread() and signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in wanted}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def interrupt_once(number: int, _: object) -> None:
    """A handler. Slurm signals a job several times, and repeats must not cut its saving short."""
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


@contextmanager
def deferred_signals(asked: threading.Event) -> Iterator[None]:
    """Ctrl-C and SIGTERM set the event, so that the step can end. A second Ctrl-C stops at once."""

    def note(number: int, _: object) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    with handling(note, signal.SIGINT, signal.SIGTERM):
        yield


@contextmanager
def exit_on_second_signal() -> Iterator[None]:
    """A thread counts them, since Python runs no handler while a call into torch hangs.

    At a prompt or in a notebook, Ctrl-C never ends the process: the user's work is in it.
    """
    if not _in_main_thread():
        yield
        return
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    ended = threading.Event()
    counted = [signal.SIGTERM] if hasattr(sys, "ps1") else [signal.SIGTERM, signal.SIGINT]

    def watch() -> None:
        with reader:
            counts = Counter[int]()
            while max(counts[n] for n in counted) < 2 and (number := reader.recv(1)):
                counts.update(number)
            if not ended.wait(SAVE_SECONDS):
                os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()
    before = signal.set_wakeup_fd(writer.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        ended.set()
        writer.close()


def end_with(parent: int) -> None:
    """Once that process has gone, this one saves its run and exits."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(SAVE_SECONDS)
        os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
