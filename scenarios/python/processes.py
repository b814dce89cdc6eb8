"""multiprocessing and subprocess."""

import concurrent.futures
import multiprocessing
import os
import signal
import subprocess
import sys
import threading

from scene import announce, hang, play, ready, start, variant

forking = multiprocessing.get_context("fork")
everyone = forking.Barrier(3)


def enlist() -> None:
    signal.alarm(300)
    announce("child")


def meet() -> None:
    enlist()
    everyone.wait()


@variant
def idle_pool() -> None:
    global pool
    pool = forking.Pool(2, meet)
    everyone.wait()
    pool.map(abs, range(8))


@variant
def idle_worker() -> None:
    """One worker of a pool reads the next job, and the other queues for the right to."""
    idle_pool()
    os.write(1, b"target %d\n" % forking.active_children()[0].pid)


@variant
def idle_executor() -> None:
    global pool
    pool = concurrent.futures.ProcessPoolExecutor(2, forking, meet)
    job = pool.submit(abs, 1)
    everyone.wait()
    job.result()


@variant
def lost_job() -> None:
    """The pool replaces a worker that dies, but not its job."""
    started = forking.Semaphore(0)
    result = forking.Pool(1, lambda: (enlist(), started.release())).apply_async(os._exit, [1])
    started.acquire(), started.acquire()
    ready()
    result.get()


@variant
def abandoned_lock() -> None:
    journal = forking.Lock()
    child = forking.Process(target=journal.acquire)
    child.start()
    child.join()
    ready()
    journal.acquire()


@variant
def forked_with_lock() -> None:
    """The thread that holds the lock is not copied to the child."""
    cache, is_held = threading.Lock(), threading.Event()

    def refresh() -> None:
        with cache:
            is_held.set()
            hang()

    def look_up() -> None:
        enlist()
        announce("target")
        ready()
        with cache:
            pass

    start("holder", refresh)
    is_held.wait()
    forking.Process(target=look_up).start()
    hang()


@variant
def unread_queue() -> None:
    """A child does not end until what it has put on a queue is read."""
    results = forking.Queue()
    child = forking.Process(target=lambda: (enlist(), results.put(bytes(1 << 20)), ready()))
    child.start()
    child.join()


def spawn(*command: str) -> subprocess.Popen:
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    os.write(1, b"child %d\n" % child.pid)
    ready()
    return child


@variant
def unread_output() -> None:
    spawn("yes").wait()


@variant
def silent_child() -> None:
    spawn("sleep", "300").communicate()


play(sys.argv[1])
