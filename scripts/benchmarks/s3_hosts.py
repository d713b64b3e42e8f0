"""The programs that the `s3` suite runs on its hosts. Each takes lines on stdin, and answers on stdout."""

import asyncio
import logging
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

BUCKET = "bench"
PORT = 9000
DELAY_SECONDS = 0.03  # There and back.
_OBJECTS = 24


async def _delayed(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Bytes are late, but do not wait for one another."""
    under_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(64)

    async def receive() -> None:
        with suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                await under_way.put((time.monotonic() + DELAY_SECONDS / 2, data))
        await under_way.put((0, b""))

    receiving = asyncio.create_task(receive())
    with closing(writer), suppress(ConnectionError):
        while (packet := await under_way.get())[1]:
            await asyncio.sleep(packet[0] - time.monotonic())
            writer.write(packet[1])
            await writer.drain()
    receiving.cancel()


async def _relay(address: str, port: int, listening: threading.Event) -> None:
    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        their_reader, their_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(_delayed(reader, their_writer), _delayed(their_reader, writer))

    server = await asyncio.start_server(connect, address, PORT)
    listening.set()
    await server.serve_forever()


def store(address: str, input: str) -> None:
    """Serves the input's lines from moto, with the delay. Says of each prefix whether it has the answer."""
    import boto3
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    port, listening = server.get_host_and_port()[1], threading.Event()
    threading.Thread(target=asyncio.run, args=[_relay(address, port, listening)], daemon=True).start()
    bucket = boto3.resource("s3", endpoint_url=f"http://127.0.0.1:{port}").create_bucket(Bucket=BUCKET)
    lines = Path(input).read_bytes().splitlines(keepends=True)
    for number in range(_OBJECTS):
        bucket.put_object(Key=f"in/{number:02}.txt", Body=b"".join(lines[number::_OBJECTS]))
    bucket.put_object(Key="warm-up/0.txt", Body=lines[0])
    listening.wait()
    print("ready", flush=True)
    for prefix in map(str.strip, sys.stdin):
        parts = [each.get()["Body"].read() for each in bucket.objects.filter(Prefix=f"{prefix}/part-")]
        is_right = sorted(b"".join(parts).splitlines(keepends=True)) == sorted(map(bytes.upper, lines))
        print(is_right, flush=True)


def client() -> None:
    """For each `NODES SOURCE TARGET`, waits for so many nodes, runs the job, and gives its seconds."""
    import ringmr

    with ringmr.connect(patience=60) as ring:
        for nodes, source, target in map(str.split, sys.stdin):
            while not (status := ring.status()).settled or len(status.nodes) < int(nodes):
                time.sleep(0.5)
            start = time.perf_counter()
            ring.dataset(f"s3://{BUCKET}/{source}/").map(str.upper).write(
                f"s3://{BUCKET}/{target}/", format="text"
            )
            print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    store(*sys.argv[2:]) if sys.argv[1] == "store" else client()
