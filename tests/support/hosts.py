"""Hosts that are network namespaces, joined by a relay that delays their packets and can cut them off."""

import ctypes
import fcntl
import os
import secrets
import select
import signal
import struct
import subprocess
import sys
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import product

import pytest

NAMES = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", 6: "laptop"}
_PACKET_BYTES = 60_000  # Large, so that Python relays few of them.
_TUNSETIFF, _IFF_TUN_NO_PI = 0x400454CA, 0x1001


def _open_tunnel(namespace):
    """A device belongs to the namespace of the thread that makes it, so that is a thread of its own."""

    def make():
        with open(f"/run/netns/{namespace}") as entrance:
            assert ctypes.CDLL(None).setns(entrance.fileno(), 0) == 0
        tunnel = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(tunnel, _TUNSETIFF, struct.pack("16sH22x", b"eth0", _IFF_TUN_NO_PI))
        return tunnel

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(make).result()


class Hosts:
    """Host N has 10.77.0.N and fd77::N. As on Debian, its own name is a loopback address to itself."""

    def __init__(self, folder, stack, delay_seconds):
        self.folder, self.variables = folder, {}
        self._stack, self._delay_seconds = stack, delay_seconds
        self._prefix = f"rmr{secrets.token_hex(3)}-"
        self._tunnels, self._cut = {}, set()
        for host in NAMES:
            self._add(host)
        done = threading.Event()
        relay = threading.Thread(target=self._relay, args=[done])
        relay.start()
        stack.callback(relay.join)
        stack.callback(done.set)

    def _add(self, host):
        namespace = f"{self._prefix}{host}"
        if subprocess.run(["ip", "netns", "add", namespace], capture_output=True).returncode:
            pytest.skip("network namespaces cannot be made here")
        self._stack.callback(subprocess.run, ["ip", "netns", "delete", namespace])
        self._tunnels[host] = _open_tunnel(namespace)
        self._stack.callback(os.close, self._tunnels[host])
        names = [f"{'127.0.1.1' if at == host else f'10.77.0.{at}'} {name}\n" for at, name in NAMES.items()]
        (self.folder / f"hosts{host}").write_text("".join(["127.0.0.1 localhost\n", *names]))
        self.run(
            host,
            f"ip addr add 10.77.0.{host}/24 dev eth0 && ip addr add fd77::{host}/64 dev eth0 nodad && "
            f"ip link set eth0 mtu {_PACKET_BYTES} up && ip link set lo up",
        )

    def _relay(self, done):
        hosts, under_way = {tunnel: host for host, tunnel in self._tunnels.items()}, deque()
        while not done.is_set():
            wait = max(0, under_way[0][0] - time.monotonic()) if under_way else 0.1
            for tunnel in select.select(hosts, [], [], wait)[0]:
                packet = os.read(tunnel, _PACKET_BYTES)
                to = packet[19 if packet[0] >> 4 == 4 else 39]  # The last byte of its destination.
                if to in NAMES and (hosts[tunnel], to) not in self._cut:
                    under_way.append((time.monotonic() + self._delay_seconds, to, packet))
            while under_way and under_way[0][0] <= time.monotonic():
                _, to, packet = under_way.popleft()
                with suppress(OSError):
                    os.write(self._tunnels[to], packet)

    @contextmanager
    def cut(self, these, those):
        self._cut = {*product(these, those), *product(those, these)}
        yield
        self._cut = set()

    @contextmanager
    def capture(self, hosts, device):
        """Yields the bytes of every packet, which are there once the block has ended."""
        captured, command = bytearray(), f"exec tcpdump -Z root --immediate-mode -B 65536 -i {device} -w"
        dumps = {host: self.start(host, f"{command} dump{host}", stderr=subprocess.PIPE) for host in hosts}
        for dump in dumps.values():
            assert b"listening" in dump.stderr.readline()
        yield captured
        for host, dump in dumps.items():
            dump.send_signal(signal.SIGINT)
            dump.communicate()
            captured += (self.folder / f"dump{host}").read_bytes()

    def start(self, host, command, **options):
        path, home = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}", self.folder / f"home{host}"
        environment = {**os.environ, "PATH": path, "RINGMR_HOME": str(home), **self.variables}
        script = f"mount --bind hosts{host} /etc/hosts && {command}"  # `ip` keeps that mount to this process.
        inside = ["ip", "netns", "exec", f"{self._prefix}{host}", "sh", "-c", script]
        process = self._stack.enter_context(
            subprocess.Popen(inside, cwd=self.folder, env=environment, **options)
        )
        self._stack.callback(process.kill)
        return process

    def run(self, host, command, fails=False):
        """What it prints: on stderr if it must fail. With `fails=None` it may do either."""
        process = self.start(host, command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        out, err = process.communicate()
        assert fails is None or bool(process.returncode) == fails, err
        return err if fails else out
