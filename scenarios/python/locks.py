"""Locks: cycles, slow holders, lost owners, and the same programs with nothing wrong."""

import contextlib
import logging
import os
import signal
import sys
import threading

from scene import announce, hang, play, ready, start, variant

accounts, ledger = threading.Lock(), threading.Lock()
both_hold_one = threading.Barrier(2)
is_held = threading.Event()


def debit():
    with accounts:
        both_hold_one.wait()
        with ledger:
            pass


def audit():
    with ledger:
        both_hold_one.wait()
        with accounts:
            pass


@variant
def deadlock():
    return start("member", debit) + start("member", audit)


@variant
def timed_deadlock():
    def try_to_audit():
        with ledger:
            both_hold_one.wait()
            accounts.acquire(timeout=300)

    return start("member", debit) + start("member", try_to_audit)


@variant
def ordered():
    def book():
        with accounts:
            with ledger:
                pass
        threading.Event().wait()

    return start("worker", book, count=2)


class Account:
    def __init__(self):
        self.balance = 0
        self.lock = threading.RLock()

    def transfer(self, other):
        with self.lock:
            both_hold_one.wait()
            with other.lock:
                pass


@variant
def rlock_deadlock():
    one, two = Account(), Account()
    return start("member", one.transfer, two) + start("member", two.transfer, one)


@variant
def bare_deadlock():
    def take(first, second):
        first.acquire()
        both_hold_one.wait()
        second.acquire()

    return start("member", take, accounts, ledger) + start("member", take, ledger, accounts)


@contextlib.contextmanager
def transaction():
    with ledger:
        yield


@variant
def reentry():
    def post():
        with transaction():
            with ledger:
                pass

    return start("member", post)


@variant
def signal_handler():
    def reload(*_):
        with ledger:
            pass

    signal.signal(signal.SIGUSR1, reload)
    with ledger:
        ready()
        signal.raise_signal(signal.SIGUSR1)


@variant
def logging_deadlock():
    """A message is formatted while the handler's lock is held."""

    class Balance:
        def __str__(self):
            both_hold_one.wait()
            with ledger:
                return "0"

    def post():
        with ledger:
            both_hold_one.wait()
            logging.error("posted")

    logging.basicConfig(filename=os.devnull)
    return start("member", post) + start("member", logging.error, "%s", Balance())


@variant
def join_deadlock():
    def close():
        with ledger:
            start("member", audit)[0].join()

    return start("member", close)


def convoy(lock, slow_call):
    def refresh():
        with lock:
            is_held.set()
            slow_call()

    def look_up():
        is_held.wait()
        with lock:
            pass

    return start("holder", refresh) + start("waiter", look_up, count=3)


@variant
def sleeping_holder():
    return convoy(ledger, hang)


@variant
def condition_holder():
    return convoy(threading.Condition(threading.Lock()), hang)


@variant
def condition_given_up():
    """Each is inside a with statement on the lock, but has given it up."""
    changed = threading.Condition(ledger)

    def watch():
        with changed:
            changed.wait()

    return start("worker", watch, count=3)


@variant
def computing_holder():
    def rebuild():
        announce("busy")
        while True:
            pass

    return convoy(ledger, rebuild)


@variant
def leaked():
    """The holder has ended, and a Lock does not say who that was."""
    start("gone", ledger.acquire)[0].join()
    return start("waiter", ledger.acquire, count=2)


@variant
def orphan():
    lock = threading.RLock()

    def look_up():
        is_held.wait()
        with lock:
            pass

    waiters = start("waiter", look_up, count=2)
    start("gone", lock.acquire)[0].join()
    is_held.set()
    return waiters


def crowd(say):
    """The first thread's line is more than the pipe holds."""
    return start("writer", say, "x" * (1 << 20), count=4)


def unread_pipe():
    return os.fdopen(os.pipe()[1], "w")


@variant
def slow_log():
    logging.basicConfig(stream=unread_pipe())
    return crowd(logging.error)


@variant
def slow_print():
    sys.stdout = unread_pipe()
    return crowd(print)


@variant
def import_deadlock():
    with open("plugin.py", "w") as plugin:
        plugin.write("import scene\nscene.start('member', __import__, 'plugin')[0].join()\n")
    sys.path.append(".")
    return start("member", __import__, "plugin")


play(sys.argv[1])
