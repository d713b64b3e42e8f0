"""The progress bar and Ctrl-C, in a real terminal and a real kernel."""

import asyncio
import os
import pty
import signal
import subprocess
import sys
import time

import pytest

import ringmr

CONNECT = "import time, ringmr\nring = ringmr.connect()\n"
SLOW = "ring.range(2).map(lambda _: time.sleep({}))"


@pytest.fixture
def environment(ring):
    return {**os.environ, "RINGMR_URL": ring.urls[0], "RINGMR_TOKEN": ring.token, "TERM": "xterm"}


def state_of(ring, name):
    return next(job.state for job in ring.jobs() if job.name == name)


def in_terminal(script, environment, interrupt_at=None):
    master, terminal = pty.openpty()
    command, output = [sys.executable, "-c", CONNECT + script], b""
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment) as child:
        os.close(terminal)
        with open(master, "rb", buffering=0) as screen, pytest.raises(OSError):
            while output := output + screen.read(1000):
                if interrupt_at and interrupt_at in output:
                    child.send_signal(signal.SIGINT)
                    interrupt_at = None
    return output.decode()


@pytest.mark.slow
def test_a_terminal_gets_a_bar_and_ctrl_c_cancels(ring, environment):
    script = f"""
try:
    {SLOW.format(60)}.collect(name="in a terminal")
except KeyboardInterrupt:
    print("then", ring.range(5).count())
"""
    output = in_terminal(script, environment, b"tasks")
    assert "in a terminal\r\x1b[K" in output
    assert "then 5" in output
    assert state_of(ring, "in a terminal") == "cancelled"


@pytest.mark.slow
def test_no_bar_in_a_pipe_or_when_turned_off(environment):
    script = f"print({SLOW.format(1.5)}.count())"
    piped = subprocess.run([sys.executable, "-c", CONNECT + script], env=environment, capture_output=True)
    assert (piped.stdout, piped.stderr) == (b"2\n", b"")
    assert in_terminal(f"ring.progress = False\n{script}", environment) == "2\r\n"
    assert in_terminal(script, {**environment, "RINGMR_PROGRESS": "0"}) == "2\r\n"


@pytest.mark.slow
def test_a_kernel_gets_a_bar_and_its_interrupt_cancels(ring, environment):
    manager, client = pytest.importorskip("jupyter_client.manager").start_new_kernel(env=environment)
    seen = []

    def interrupt_at_the_bar(message):
        seen.append(message)
        if message["msg_type"] == "display_data":
            manager.interrupt_kernel()

    cells = {
        "sync cell": f"{CONNECT}{SLOW.format(60)}.collect(name='sync cell')",
        "aio cell": f"ring = await ringmr.aio.connect()\nawait {SLOW.format(60)}.collect(name='aio cell')",
    }
    try:
        for name, cell in cells.items():
            seen.clear()
            client.execute_interactive(
                cell, output_hook=interrupt_at_the_bar, timeout=50, stop_on_error=False
            )
            bars = [each["content"]["data"]["text/html"] for each in seen if "display" in each["msg_type"]]
            assert "<progress" in bars[0]
            assert state_of(ring, name) == "cancelled"
        reply = client.execute_interactive("assert await ring.range(5).count() == 5", timeout=50)
        assert reply["content"]["status"] == "ok"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_cancelled_action_cancels_its_jobs_but_a_cancelled_wait_does_not(ring):
    async def cancel_once_started(client, work):
        before, task = client.last_job, asyncio.ensure_future(work)
        while client.last_job is before:
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])
        return (await client.last_job.status()).state

    async def main():
        async with ringmr.aio.connect(ring.urls, ring.token) as client:
            slow = client.range(1).map(lambda _: time.sleep(60))
            assert await cancel_once_started(client, slow.save("interrupted")) == "cancelled"
            assert await cancel_once_started(client, client.sql("FROM t", tables={"t": slow})) == "cancelled"
            job = await slow.submit()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(job.wait(), 0.1)
            assert (await job.status()).state == "running"
            await job.cancel()

    asyncio.run(main())
