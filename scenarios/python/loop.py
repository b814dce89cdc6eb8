"""An asyncio server: idle, under load, or with a handler that does not return to the loop."""

import asyncio
import queue
import socket
import sys
import time

from scene import announce, play, ready, variant


def serve(handler):
    async def handle(reader, writer):
        ready()
        await handler(reader, writer)

    async def main():
        server = await asyncio.start_unix_server(handle, "app.sock")
        client = await asyncio.open_unix_connection("app.sock")
        async with server:
            await echo(*client)

    asyncio.run(main())


async def echo(reader, writer):
    while True:
        writer.write(await reader.read(64))


def handler(function):
    def run():
        serve(function)

    run.__name__ = function.__name__
    return variant(run)


@handler
async def idle(reader, writer):
    await asyncio.sleep(300)


@handler
async def in_thread(reader, writer):
    await asyncio.to_thread(time.sleep, 300)


@handler
async def load(reader, writer):
    announce("busy")
    writer.write(b"ping")
    await echo(reader, writer)


@handler
async def sleeping(reader, writer):
    time.sleep(300)


@handler
async def reading(reader, writer):
    ours, theirs = socket.socketpair()
    ours.settimeout(300)
    ours.recv(1)


@handler
async def waiting(reader, writer):
    queue.Queue().get()


@handler
async def computing(reader, writer):
    announce("busy")
    while True:
        pass


play(sys.argv[1])
