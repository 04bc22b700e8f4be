"""Following a job through the runs that --mem-retry gives it."""

import re

from .cluster import Cluster
from .host import poll
from .jobs import Job


def submit(cluster: Cluster, script: str, options: str) -> Job:
    """Unlike Cluster.sbatch, this leaves --open-mode to Highwater."""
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
        rows = cluster.run(f"squeue -hrj {job.id} -O jobarrayid,state,reason").stdout.splitlines()
        for name, state, reason in (row.split(maxsplit=2) for row in rows):
            if (state, reason.strip()) == ("PENDING", "BeginTime"):
                cluster.run(f"sleep 2; scontrol update JobId={name} StartTime=now", check=False)
        return not rows

    poll(left_the_queue, f"job {job.id} to leave the queue", pause=2)
    return shown(cluster, job, "JobState")[0]


def shown(cluster: Cluster, job: Job, key: str) -> list[str]:
    """From `scontrol show job`: one value for each task of an array."""
    return re.findall(rf"\b{key}=(\S+)", cluster.run(f"scontrol show job {job.id}").stdout)
