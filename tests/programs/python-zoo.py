"""Parks threads in frames of many shapes, then writes what sys._current_frames() says of them.

Each line of the file "truth" is TID, thread name, function, file and line, innermost frame first.
"""

import _thread
import asyncio
import contextlib
import functools
import os
import queue
import signal
import sys
import threading
import time

shapes = []
arrived = threading.Semaphore(0)
names = {}
ballast = b"x" * (16 << 20)  # which a slim core leaves out


def shape(function):
    shapes.append(function)
    return function


def park():
    names[threading.get_ident()] = threading.get_native_id(), threading.current_thread().name
    arrived.release()
    time.sleep(300)


@shape
def plain():
    park()


@shape
def deep(levels=600):
    return deep(levels - 1) if levels else park()


@shape
def through_native_code(levels=3):
    sorted([levels - 1], key=through_native_code) if levels else functools.partial(park)()


@shape
def generators():
    def inner():
        yield 1
        yield park()

    def outer():
        yield from inner()

    return [item for item in (item for item in outer())]


@shape
def coroutines():
    async def numbers():
        await asyncio.sleep(0)
        yield park()

    async def consume():
        async for _ in numbers():
            pass

    asyncio.run(consume())


@shape
class Methods:
    def __init__(self):
        self.missing

    def __getattr__(self, name):
        return self.static(self)

    @staticmethod
    def static(self):
        return self.computed

    @property
    def computed(self):
        return (lambda: park())()


class Specialized:
    def __init__(self, is_last):
        if is_last:
            park()


@shape
def after_warming_up():
    """The interpreter rewrites hot code, and calls this __init__ through a trampoline."""
    for turn in range(5000):
        Specialized(turn == 4999)


@shape
def handlers():
    @contextlib.contextmanager
    def guard():
        try:
            yield
        finally:
            park()

    try:
        raise KeyError
    except KeyError:
        with guard():
            pass


@shape
def lines_that_go_back():
    max(
        1,
        2,
        key=lambda _: park(),
    )


@shape
def long_code():
    source = "x = 0\n" + "x += 1\n\n\n" * 700 + "\n" * 70000 + "park()\n"
    exec(compile(source, "<made up>", "exec"), {"park": park})


@shape
def größe():
    threading.current_thread().name = "naïve 日本語 🐍"
    exec(compile("def 待つ(): park()\n待つ()", "/ü/🐍.py", "exec"), {"park": park})


@shape
def with_a_real_dictionary():
    vars(threading.current_thread()).update({f"extra{i}": i for i in range(300)}, _name="renamed")
    park()


def idle(wait):
    names[threading.get_ident()] = threading.get_native_id(), threading.current_thread().name
    arrived.release()
    wait()


def bare():
    """The threading module does not know this thread."""
    names[threading.get_ident()] = threading.get_native_id(), "-"
    arrived.release()
    time.sleep(300)


def describe():
    lines = []
    for ident, frame in sys._current_frames().items():
        while frame and ident in names:
            code = frame.f_code
            function = getattr(code, "co_qualname", code.co_name)
            lines.append((*names[ident], function, code.co_filename, frame.f_lineno))
            frame = frame.f_back
    return lines


def is_asleep(tid):
    """In a call that has no timeout, or a long one: a wait for the GIL ends every 5 ms."""
    def switches():
        with open(f"/proc/self/task/{tid}/status", "rb") as status:
            return [line for line in status if line.startswith((b"State", b"voluntary"))]

    before = switches()
    time.sleep(0.01)
    return b"sleeping" in before[0] and before == switches()


signal.alarm(300)
waits = [queue.Queue().get, queue.SimpleQueue().get, threading.Event().wait]
for target in shapes + [functools.partial(idle, wait) for wait in waits]:
    threading.Thread(target=target, daemon=True).start()
_thread.start_new_thread(bare, ())
for _ in range(len(shapes) + len(waits) + 1):
    arrived.acquire()
while not all(is_asleep(tid) for tid, _ in names.values()):
    pass
with open("truth", "w", encoding="utf-8") as truth:
    truth.writelines("\t".join(map(str, line)) + "\n" for line in describe())
os.write(1, b"ready\n")
time.sleep(300)
