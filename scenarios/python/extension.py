"""Native code that keeps the GIL, or releases it. A PyDLL's functions keep it; a CDLL's do not."""

import ctypes
import os
import sys
import threading
import time

from scene import hang, play, ready, start, variant

keeping, releasing = ctypes.PyDLL("./extension.so"), ctypes.CDLL("./extension.so")


def tick(gate: threading.Barrier) -> None:
    gate.wait()
    while True:
        time.sleep(0.001)


def call_library(library: ctypes.CDLL) -> None:
    function = library.wait_for_device
    ready()
    function()


@variant
def gil_kept() -> None:
    gate = threading.Barrier(3)
    start("busy-waiter", tick, gate, count=2)
    gate.wait()
    call_library(keeping)


@variant
def gil_released() -> None:
    start("worker", hang, count=2)
    call_library(releasing)


@variant
def gil_deadlock() -> None:
    """One thread has the GIL and wants a mutex; the other has the mutex and calls back."""
    has_cache, tells = os.pipe()
    start("busy-member", releasing.call_back_with_cache, tells)
    os.read(has_cache, 1)
    ready()
    keeping.take_cache()


play(sys.argv[1])
