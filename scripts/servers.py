"""Starts and stops a server on loopback, for the scripts that check or time one."""

import contextlib
import http.client
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

HOST = "127.0.0.1"


class Running(NamedTuple):
    port: int
    pid: int


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind((HOST, 0))
        return int(listener.getsockname()[1])


def is_healthy(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False


def stop(process: subprocess.Popen[bytes]) -> None:
    """Ends the server's whole group, since a worker that stayed would keep the GPU's memory."""
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(20)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextlib.contextmanager
def running(
    command: list[str], patience: float, log: Path | None = None, environment: dict[str, str] | None = None
) -> Iterator[Running]:
    """Yields the server once it is healthy. The end of its log is shown if it dies or never gets there."""
    port = free_port()
    command = [*command, "--host", HOST, "--port", str(port)]
    print(shlex.join(command), file=sys.stderr, flush=True)
    # The server is in a group of its own, so it must be stopped when this process is.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    with tempfile.TemporaryDirectory() as scratch, (log := log or Path(scratch, "log")).open("w") as output:
        try:
            process = subprocess.Popen(command, env=environment, stdout=output, stderr=output, start_new_session=True)
        except OSError as error:
            sys.exit(f"cannot start {command[0]} ({error}): give the program's path")
        deadline, ready = time.monotonic() + patience, False
        try:
            while not (ready := is_healthy(port)):
                if process.poll() is not None:
                    sys.exit(f"{command[0]} ended before it was ready")
                if time.monotonic() > deadline:
                    sys.exit(f"{command[0]} was not ready within {patience:.0f} s")
                time.sleep(0.2)
            yield Running(port, process.pid)
        finally:
            if not ready or process.poll() is not None:
                print(log.read_text(errors="replace")[-3000:], file=sys.stderr)
            stop(process)
