#!/usr/bin/env python3
"""Opens a file in headless Chromium, and takes the steps on standard input, one on each line.

    print EXPRESSION    prints its value; $ and $$ select one element and all
    click EXPRESSION    clicks that element with the mouse
    hover EXPRESSION    moves the mouse over it
    type TEXT           types over the text of the element that has the focus
    size WIDTH HEIGHT   sets the size of the window
    scheme light|dark   sets the user's preference
    shot FILE           saves the whole page as a PNG file

A script error, a dialog or a request for any other file ends it with status 1.
$CHROMIUM names another browser.
"""

import base64
import fcntl
import json
import os
import pathlib
import subprocess
import sys
import tempfile

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --hide-scrollbars --remote-debugging-pipe""".split()
TROUBLE = ("Runtime.exceptionThrown", "Page.javascriptDialogOpening", "Log.entryAdded")
SELECTORS = "const $ = s => document.querySelector(s), $$ = s => [...document.querySelectorAll(s)];"


class Browser:
    def __init__(self, profile, url):
        self.url, self.session, self.number = url, {}, 0
        commands, self.commands = os.pipe()
        self.replies, replies = os.pipe()
        ends = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 10) for fd in (commands, replies)]
        self.process = subprocess.Popen(
            [os.environ.get("CHROMIUM", "chromium"), *FLAGS, f"--user-data-dir={profile}"]
            + ["--no-sandbox"] * (os.geteuid() == 0),
            preexec_fn=lambda: [os.dup2(fd, 3 + i) for i, fd in enumerate(ends)],
            close_fds=False, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL)
        for fd in (commands, replies, *ends):
            os.close(fd)
        self.messages = self.read()

    def read(self):
        rest = b""
        while chunk := os.read(self.replies, 1 << 20):
            *whole, rest = (rest + chunk).split(b"\0")
            yield from map(json.loads, whole)

    def wait_for(self, key, value):
        for message in self.messages:
            url = message.get("params", {}).get("request", {}).get("url", self.url)
            if "error" in message or message.get("method") in TROUBLE or url != self.url:
                sys.exit(f"drive.py: {json.dumps(message)}")
            if message.get(key) == value:
                return message
        sys.exit("drive.py: the browser has ended")

    def send(self, method, **params):
        self.number += 1
        message = {"id": self.number, "method": method, "params": params, **self.session}
        os.write(self.commands, json.dumps(message).encode() + b"\0")

    def call(self, method, **params):
        self.send(method, **params)
        return self.wait_for("id", self.number)["result"]

    def open(self):
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")
        self.do_size("1400 900")
        self.send("Page.navigate", url=self.url)
        self.wait_for("method", "Page.loadEventFired")

    def value(self, expression):
        after_a_frame = f"new Promise(requestAnimationFrame).then(() => {{ {SELECTORS} return {expression} }})"
        reply = self.call("Runtime.evaluate", expression=after_a_frame, returnByValue=True, awaitPromise=True)
        if "exceptionDetails" in reply:
            sys.exit(f"drive.py: {expression}: {reply['result'].get('description')}")
        return reply["result"].get("value")

    def mouse(self, element, *events):
        box = self.value(f"(e => (e.scrollIntoView({{block: 'center'}}), e.getBoundingClientRect().toJSON()))({element})")
        for event in events:
            self.call("Input.dispatchMouseEvent", type=event, button="left", clickCount=1,
                      x=box["x"] + box["width"] / 2, y=box["y"] + box["height"] / 2)

    def do_print(self, expression):
        value = self.value(expression)
        print(value if isinstance(value, str) else json.dumps(value, separators=(",", ":")))

    def do_click(self, element):
        self.mouse(element, "mousePressed", "mouseReleased")

    def do_hover(self, element):
        self.mouse(element, "mouseMoved")

    def do_type(self, text):
        self.value("document.activeElement.select()")
        self.call("Input.insertText", text=text)

    def do_size(self, size):
        width, height = map(int, size.split())
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def do_scheme(self, scheme):
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def do_shot(self, path):
        width, height = self.value("[innerWidth, document.documentElement.scrollHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        image = self.call("Page.captureScreenshot", captureBeyondViewport=True, clip=clip)
        pathlib.Path(path).write_bytes(base64.b64decode(image["data"]))

    def close(self):
        os.close(self.commands)
        os.close(self.replies)
        self.process.wait()


def main():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        browser = Browser(profile, pathlib.Path(sys.argv[1]).resolve().as_uri())
        try:
            browser.open()
            for line in sys.stdin:
                step, _, argument = line.strip().partition(" ")
                getattr(browser, f"do_{step}")(argument)
        finally:
            browser.close()


main()
