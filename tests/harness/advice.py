"""Reading the advice that a job was given, and whether it survived."""

import re

from . import reruns
from .accounting import MIB, parse_size
from .cluster import Cluster
from .command import ask
from .jobs import Job


def next_time(text: str) -> str:
    assert "next time" in text, text
    return text.rpartition("next time")[2].splitlines()[0]


def options(text: str) -> list[str]:
    return re.findall(reruns.OPTION, next_time(text))


def mib_of(option: str) -> float:
    return parse_size(option.partition("=")[2]) / MIB


def accounted(cluster: Cluster, job: Job) -> str:
    job.sacct()
    return cluster.run(f"highwater show {job.id} --from=accounting", user="user1").stdout


def advised(cluster: Cluster, job: Job) -> str:
    """The option that the job's report, its record, `show` and `advise` must all give."""
    option = options(job.output())[0]
    assert job.record()["suggested_option"] == option
    assert options(accounted(cluster, job))[0] == option
    assert ask(cluster, f"highwater advise {job.id}")["suggested_option"] == option
    return option


def survives(job: Job, *nodes: str) -> bool:
    kills = [job.record(node)["oom_kills"] for node in nodes or ["n1"]]
    return not any(kills) and {row["State"] for row in job.sacct().values()} == {"COMPLETED"}
