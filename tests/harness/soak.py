"""What a node is left holding after many jobs."""

import dataclasses

from .cluster import Cluster
from .host import poll
from .processes import status

# A kernel without cgroup v1's memory controller leaves it out of /proc/cgroups.
MEMORY_CGROUPS = """awk '$1 == "memory" { print $3 }' /proc/cgroups
    awk '/^nr_(dying_)?subsys_memory/ { sum += $2 } END { print sum }' /sys/fs/cgroup/cgroup.stat"""


@dataclasses.dataclass(frozen=True)
class Holdings:
    heap_kib: int
    descriptors: int
    threads: int
    helpers: int
    state_kib: int
    job_cgroups: int
    memory_cgroups: int
    """Live and dying."""


def holdings(cluster: Cluster) -> Holdings:
    """Page cache keeps a removed cgroup dying for a while, with us or without, so it is dropped."""

    def number(script: str) -> int:
        return int(cluster.run(script, check=False).stdout.split()[0])

    poll(lambda: number("pgrep -cf '^slurmstepd: '") == 0, "the steps to end")
    cluster.run("for _ in 1 2; do sync; echo 3 >/proc/sys/vm/drop_caches; sleep 2; done")
    slurmd = cluster.slurmd_pid()
    return Holdings(
        heap_kib=status(cluster, slurmd)["RssAnon"],
        descriptors=number(f"ls /proc/{slurmd}/fd | wc -l"),
        threads=status(cluster, slurmd)["Threads"],
        helpers=number("pgrep -c highwater-helpe"),
        state_kib=number(f"du -sk {cluster.site.state_folder('n1')} || echo 0"),
        job_cgroups=number("find /sys/fs/cgroup | grep -cE '/(job_[0-9]+|s[0-9A-Z]{13})$'"),
        memory_cgroups=number(MEMORY_CGROUPS),
    )


def run_jobs(cluster: Cluster, count: int, long_every: int = 1) -> None:
    """A long job lasts until it has started a helper and written a checkpoint."""
    options = f"-w n1 --array=1-{count}%16 --mem=50 --output=/dev/null"
    script = f"exec burn hold 1 sleep $((SLURM_ARRAY_TASK_ID % {long_every} ? 0 : 2))"
    cluster.run(f"sbatch {options} --wrap '{script}'", user="user1")
    poll(lambda: not cluster.run("squeue -h").stdout, "the jobs to end", 60 + 20 * count, pause=5)
