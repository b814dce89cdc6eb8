"""Damages one of the interpreter's chains, as a wild write would, and sleeps.

The links are found by what they point to, so this needs no version's offsets.
"""

import ctypes
import os
import signal
import sys
import threading
import time

ctypes.pythonapi.PyThreadState_Get.restype = ctypes.c_void_p


def words(address, count):
    return (ctypes.c_uint64 * count).from_address(address)


def storage(frame):
    """Since 3.11 a frame object only points to the real frame, right after its own caller."""
    if sys.version_info < (3, 11):
        return id(frame)
    return words(id(frame) + object.__basicsize__, 2)[1]


def relink(structure, old, new):
    links = words(structure, 8)
    links[list(links).index(old)] = new


def rest():
    os.write(1, b"ready\n")
    time.sleep(300)


def break_frames(target):
    own = storage(sys._getframe())
    relink(own, storage(sys._getframe(1)), target or own)
    rest()


def break_threads(older):
    own = ctypes.pythonapi.PyThreadState_Get()
    relink(own, older, own)
    rest()


signal.alarm(300)
if sys.argv[1] == "thread-cycle":
    thread = threading.Thread(target=break_threads, args=[ctypes.pythonapi.PyThreadState_Get()])
    thread.start()
    thread.join()
else:
    break_frames(0x1230 if sys.argv[1] == "wild-frame" else 0)
