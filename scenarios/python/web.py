"""An application for gunicorn, written with Flask, and one for uvicorn."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable

import flask

from scene import announce, hang

wsgi = flask.Flask(__name__)
cache = threading.Lock()
backend = socket.create_server(("127.0.0.1", 0))
announce("target")


@wsgi.route("/")
def greet() -> str:
    return "hello"


@wsgi.route("/sleep")
def retry() -> None:
    announce("handler")
    hang()


@wsgi.route("/lock")
def refresh() -> None:
    announce("handler")
    with cache:
        hang()


@wsgi.route("/read")
def query() -> None:
    announce("handler")
    socket.create_connection(backend.getsockname(), timeout=300).recv(1)


async def asgi(scope: dict, receive: Callable, send: Callable[[dict], Awaitable]) -> None:
    if scope["path"] == "/read":
        query()
    elif scope["path"] == "/await":
        announce("handler")
        await asyncio.sleep(300)
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body"})
