"""Keeping many requests in flight. Any reply but a 2xx fails the workload, so errors never count as work."""

import re
import select
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.client import TIMEOUT, Api, Connection, Failure

CLIENTS = 16
CHANGE = b'"MODIFIED"'


def drive(api: Api, requests: Sequence[bytes], watchers: Sequence[Connection] = ()) -> None:
    """Sends every request, and waits until each watcher has seen as many changes."""
    pending = iter(requests)
    senders = [Connection(api) for _ in range(min(CLIENTS, len(requests)))]
    active = {connection.socket.fileno(): connection for connection in [*senders, *watchers]}
    seen, tails = dict.fromkeys(watchers, 0), dict.fromkeys(watchers, b"")

    def has_more(connection: Connection) -> bool:
        complete = connection.receive()
        if connection in seen:
            data = tails[connection] + connection.take()
            seen[connection] += data.count(CHANGE)
            tails[connection] = data[1 - len(CHANGE) :]
            return seen[connection] < len(requests)
        if not complete:
            return True
        connection.check()
        if request := next(pending, None):
            connection.send(request)
        return request is not None

    for connection in senders:
        connection.send(next(pending))
    with select.epoll() as poller:
        for fd in active:
            poller.register(fd, select.EPOLLIN)
        while active:
            if not (ready := poller.poll(TIMEOUT)):
                raise Failure(f"timed out with {len(active)} replies or watches outstanding")
            for fd, _ in ready:
                if not has_more(active[fd]):
                    poller.unregister(fd)
                    active.pop(fd).socket.close()


def rate(api: Api, requests: Sequence[bytes], seconds: float) -> float:
    """Replies a second until the requests or the time run out. wrk sends them, as Python could not keep up."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"\0".join(requests))
        file.flush()
        script = Path(__file__).with_name("replay.lua")
        command = [
            "wrk",
            "-t1",
            f"-c{CLIENTS}",
            f"-d{TIMEOUT}",
            f"-s{script}",
            api.url.geturl(),
            "--",
            file.name,
            str(seconds),
        ]
        run = subprocess.run(command, capture_output=True, text=True)
    counts = {status: int(count) for status, count in re.findall(r"^status (\d+) (\d+)", run.stdout, re.M)}
    elapsed = re.search(r"^elapsed (\S+)", run.stdout, re.M)
    if not elapsed or any(status[0] != "2" for status in counts):
        raise Failure(f"wrk: {run.stdout}{run.stderr}")
    return sum(counts.values()) / float(elapsed[1])
