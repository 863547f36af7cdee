"""How long a service stands still while the tracer attaches, checks for leaks and detaches."""

import re
import signal
import socket
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL

import harness
from measure import Failure
from redis_server import Redis

PHASES = ["attach", "report", "detach"]


def longest_wait(client, is_over):
    """In milliseconds, of pings sent one after another until `is_over()`."""
    longest = 0
    while not is_over():
        began = time.perf_counter()
        client.sendall(b"PING\r\n")
        client.recv(16)
        longest = max(longest, time.perf_counter() - began)
        time.sleep(0.001)
    return longest * 1000


def after(seconds):
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() >= deadline


def pauses_of_phases(client, command, report):
    """The longest wait in each of PHASES. The tracer writes a line to `report` for each report."""
    report.write_text("")
    with harness.start([*command, "-o", report], stderr=DEVNULL) as tracer:

        def has_ended():
            return tracer.poll() is not None

        pauses = [longest_wait(client, after(1))]
        tracer.send_signal(signal.SIGUSR1)
        reporting = longest_wait(client, lambda: report.stat().st_size or has_ended())
        pauses.append(max(reporting, longest_wait(client, after(0.5))))
        tracer.send_signal(signal.SIGINT)
        pauses.append(longest_wait(client, has_ended))
    if tracer.returncode:
        raise Failure(f"{command} ended with {tracer.returncode}")
    return pauses


def longest_pauses(keys, variants, rounds):
    """The server's resident MiB, its pauses untraced, and those of each phase for each variant.

    A variant is a list of options.
    """
    with tempfile.TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX) as client:
        redis = Redis(Path(directory))
        report = Path(directory, "report.json")
        with harness.start([*redis.server, "--enable-debug-command", "local"]) as server:
            redis.wait_until_ready()
            redis.ask("debug", "populate", str(keys), "key", "100")
            resident = int(re.search(r"used_memory_rss:(\d+)", redis.ask("info", "memory"))[1])
            client.connect(str(redis.socket))
            load = ["redis-benchmark", "-s", redis.socket, "-t", "set", "-r", "1000", "-c", "4"]
            with harness.start([*load, "-l"], stdout=DEVNULL):
                untraced = [longest_wait(client, after(1)) for _ in range(rounds)]
                traced = []
                for options in variants:
                    command = [harness.TRACER, f"--attach={server.pid}", *options]
                    runs = [pauses_of_phases(client, command, report) for _ in range(rounds)]
                    traced.append(list(zip(*runs)))
    return resident / 2**20, untraced, traced
