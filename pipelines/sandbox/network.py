"""Several hosts on one machine: network namespaces that only a bridge of their own joins.

The bridge has a namespace too, so the machine's network stays as it is. This takes root.
"""

import json
import os
import secrets
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from pipelines.sandbox.processes import environment

SWITCH = "switch"


class Network(ExitStack):
    """Each host has its own working folder in `root`. Leaving ends all that was started."""

    def __init__(self, root: Path, hosts: Sequence[str], extra: Mapping[str, str]) -> None:
        super().__init__()
        self.root, self._prefix = root, f"bigsub-{secrets.token_hex(4)}"
        self.addresses = {host: f"10.77.0.{number}" for number, host in enumerate(hosts, 1)}
        self._environment = environment(extra)

    def connect(self) -> None:
        for host in (SWITCH, *self.addresses):
            subprocess.run(["ip", "netns", "add", self._namespace(host)], check=True)
            self.callback(subprocess.run, ["ip", "netns", "delete", self._namespace(host)])
            (self.root / host).mkdir()
        self._ip(SWITCH, "link add name bridge0 up type bridge")
        for host, address in self.addresses.items():
            peer = f"peer name eth0 netns {self._namespace(host)}"
            self._ip(SWITCH, f"link add name {host} up master bridge0 type veth {peer}")
            self._ip(host, f"address add {address}/24 dev eth0")
            self._ip(host, "link set eth0 up")
            self._ip(host, "link set lo up")

    def start(self, host: str, *command: object, **options: Any) -> subprocess.Popen:
        words = ["ip", "netns", "exec", self._namespace(host), *map(str, command)]
        with (self.root / host / "log").open("a") as log:
            where = {"cwd": self.root / host, "env": self._environment, "stderr": log}
            process = subprocess.Popen(words, **where, process_group=0, **{"stdout": log} | options)
        self.callback(_kill_group, process)
        return process

    def plug(self, host: str, *, plugged: bool) -> None:
        """A host that is cut off is not told so. Its packets are only lost."""
        self._ip(SWITCH, f"link set {host} {'master bridge0' if plugged else 'nomaster'}")

    def slow_down(self, host: str, rate: str) -> None:
        for side, device in ((SWITCH, host), (host, "eth0")):
            limit = f"qdisc add dev {device} root tbf rate {rate} burst 128k latency 200ms"
            subprocess.run(["tc", "-n", self._namespace(side), *limit.split()], check=True)

    def received_bytes(self, host: str) -> int:
        return json.loads(self._ip(host, "-s -j link show eth0"))[0]["stats64"]["rx"]["bytes"]

    def _namespace(self, host: str) -> str:
        return f"{self._prefix}-{host}"

    def _ip(self, host: str, command: str) -> bytes:
        return subprocess.check_output(["ip", "-n", self._namespace(host), *command.split()])


def _kill_group(process: subprocess.Popen) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
