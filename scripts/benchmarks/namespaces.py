"""Hosts that are network namespaces on one bridge, each behind a link of a given rate. It takes root."""

import json
import secrets
import subprocess
from contextlib import ExitStack
from typing import Any

HUB = 254  # The host that has the bridge. Its own traffic is not limited.


def address_of(host: int) -> str:
    return f"10.78.0.{host}"


class Network:
    def __init__(self, stack: ExitStack, hosts: list[int], bytes_per_second: float) -> None:
        """All is undone, and every process is ended, when `stack` closes."""
        self._stack = stack
        self._prefix = f"rmr{secrets.token_hex(3)}-"
        for host in (HUB, *hosts):
            subprocess.run(["ip", "netns", "add", self._name(host)], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", self._name(host)])
            self._run(host, "ip link set lo up")
        self._run(HUB, "ip link add name hub type bridge")
        self._run(HUB, f"ip addr add {address_of(HUB)}/24 dev hub")
        self._run(HUB, "ip link set hub up")
        for host in hosts:
            self._run(HUB, f"ip link add name to{host} type veth peer name eth0 netns {self._name(host)}")
            self._run(HUB, f"ip link set to{host} master hub")
            self._run(host, f"ip addr add {address_of(host)}/24 dev eth0")
            for side, device in (HUB, f"to{host}"), (host, "eth0"):
                self._run(side, f"ip link set {device} up")
                rate = f"rate {bytes_per_second:.0f}bps burst 64kb latency 30ms"
                self._run(side, f"tc qdisc add dev {device} root tbf {rate}")

    def _name(self, host: int) -> str:
        return f"{self._prefix}{host}"

    def _run(self, host: int, line: str) -> bytes:
        return subprocess.check_output(["ip", "netns", "exec", self._name(host), *line.split()])

    def start(self, host: int, *command: Any, **options: Any) -> "subprocess.Popen[str]":
        inside = ["ip", "netns", "exec", self._name(host), *map(str, command)]
        process = self._stack.enter_context(subprocess.Popen(inside, text=True, **options))
        self._stack.callback(process.kill)
        return process

    def bytes_through(self, host: int) -> int:
        """Both ways, with every packet's headers."""
        counters = json.loads(self._run(host, "ip -json -statistics link show eth0"))[0]["stats64"]
        return int(counters["rx"]["bytes"] + counters["tx"]["bytes"])
