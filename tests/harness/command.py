"""Reading what the highwater command prints."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from .cluster import Cluster
from .jobs import Job
from .shell import Result


def ask(cluster: Cluster, call: str, user: str = "user1") -> Any:
    return json.loads(cluster.run(f"{call} --format=json", user=user).stdout)


def refusal(cluster: Cluster, call: str, user: str = "user1") -> str:
    """Status 2, and one sentence with the cause and the cure."""
    result = cluster.run(call, user=user, check=False)
    assert (result.status, result.stdout) == (2, "")
    assert re.fullmatch(r"highwater: [^\n]+; [^\n]+\n", result.stderr)
    return result.stderr


def table(result: Result) -> dict[str, dict[str, str]]:
    heading, *rows = (line.split(maxsplit=9) for line in result.stdout.splitlines())
    return {row[0]: dict(zip(heading, row, strict=True)) for row in rows}


@contextlib.contextmanager
def running(cluster: Cluster, *jobs: Job) -> Iterator[None]:
    """Jobs that create the file "ready", and go on until they are cancelled."""
    try:
        for job in jobs:
            job.await_file("ready")
        yield
    finally:
        cluster.run(f"scancel {' '.join(str(job.id) for job in jobs)}", check=False)
        for job in jobs:
            job.wait()
