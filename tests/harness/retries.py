"""Following a job through the runs that --mem-retry gives it."""

import dataclasses
import random
import re
import string

from .cluster import Cluster
from .host import poll
from .jobs import Job
from .sites import MAILED, TWO_NODES

# A requeued job waits until its old credential has expired, which by default takes two minutes.
# Any device will do as a GPU, since Slurm only counts them.
SIZING = dataclasses.replace(
    TWO_NODES,
    slurm={
        **MAILED.slurm,
        "CliFilterPlugins": "highwater",
        "AuthInfo": "cred_expire=30",
        "MinJobAge": "3600",
        "GresTypes": "gpu",
        "DefMemPerGPU": "40",
        "PrivateData": "nodes,partitions",
    },
    node=f"{TWO_NODES.node} Gres=gpu:4",
    files={**MAILED.files, "/etc/slurm/gres.conf": "Name=gpu File=/dev/tty[20-23]\n"},
)

AGAIN = re.compile(r" with --mem\S*=(\d+)M, and will run again with \S+=(\d+)M")


def retries(output: str) -> list[tuple[int, int]]:
    """The MiB before and after each retry that the text tells of."""
    return [(int(asked), int(more)) for asked, more in AGAIN.findall(output)]


def all_runs(cluster: Cluster, job: Job, name: str = "output") -> str:
    """What the job's runs wrote to this file, from the first to the last."""
    return cluster.run(f"cat {name}.run-? {name}", folder=job.folder, check=False).stdout


def new_name() -> str:
    """Accounting may hold the jobs of an earlier test run. Digits would not tell them apart."""
    return "".join(random.choices(string.ascii_lowercase, k=8))


def dry_run(cluster: Cluster, options: str) -> str:
    return cluster.run(f"sbatch --test-only {options} --wrap true", user="user1").stderr


def make_history(cluster: Cluster, name: str, sizes: list[int], options: str) -> None:
    """Run jobs, and wait until --mem-auto knows of them all.

    From then on it has an answer in its cache, however long slurmdbd takes.
    """
    jobs = [cluster.sbatch(f"burn hold {mib}", f"-J '{name}' {options}") for mib in sizes]
    for job in jobs:
        job.wait()
    jobs[-1].sacct()
    call = f"-J '{name}' {options} --mem-auto"
    poll(lambda: f"from {len(sizes)} runs" in dry_run(cluster, call), "the history", pause=8)


def submit(cluster: Cluster, script: str, options: str) -> Job:
    """Unlike Cluster.sbatch, this leaves --open-mode as it is, and keeps what sbatch said."""
    folder = cluster.new_folder()
    call = f"sbatch --parsable --output=output -w n1 {options}"
    result = cluster.run(call, user="user1", folder=folder, stdin=f"#!/bin/bash\n{script}\n")
    return Job(cluster, int(result.stdout), folder, result)


def finish(cluster: Cluster, job: Job) -> str:
    """Wait for the last run, and return its state.

    Slurm makes a requeued job wait two minutes. This cuts that to the two seconds that slurmd needs
    to tell the new run from the old.
    """

    def left_the_queue() -> bool:
        rows = cluster.run(f"squeue -ahrj {job.id} -O jobarrayid,state,reason").stdout.splitlines()
        for name, state, reason in (row.split(maxsplit=2) for row in rows):
            if (state, reason.strip()) == ("PENDING", "BeginTime"):
                cluster.run(f"sleep 2; scontrol update JobId={name} StartTime=now", check=False)
        return not rows

    poll(left_the_queue, f"job {job.id} to leave the queue", pause=5)
    return shown(cluster, job, "JobState")[0]


def shown(cluster: Cluster, job: Job, key: str) -> list[str]:
    """From `scontrol show job`: one value for each task of an array."""
    return re.findall(rf"\b{key}=(\S+)", cluster.run(f"scontrol show job {job.id}").stdout)
