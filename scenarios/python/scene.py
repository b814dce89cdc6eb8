"""What the Python scenarios share."""

import os
import signal
import threading
import time

variants = {}


def variant(function):
    variants[function.__name__.replace("_", "-")] = function
    return function


def announce(role):
    os.write(1, f"{role} {threading.get_native_id()}\n".encode())


def start(role, function, *arguments, count=1):
    def run():
        announce(role)
        function(*arguments)

    threads = [threading.Thread(target=run, name=role) for _ in range(count)]
    for thread in threads:
        thread.start()
    return threads


def hang():
    time.sleep(300)


def ready():
    announce("ready")


def play(name):
    """Runs a variant, which may return threads to join."""
    signal.alarm(300)
    announce("main")
    threads = variants[name]()
    ready()
    for thread in threads or ():
        thread.join()
    hang()
