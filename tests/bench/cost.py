"""What accounting costs, under Slurm's cgroup plugin and under both of Highwater's."""

import contextlib
import dataclasses
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from harness.cluster import Cluster
from harness.host import poll
from harness.jobs import Job
from harness.processes import helpers_of, status, stepd_pid
from harness.sites import Site, stock

from .table import header, row

TIMED = {"LD_PRELOAD": "/usr/local/lib/time_polls.so"}
SITES = {
    "jobacct_gather/cgroup": stock("cgroup", JobAcctGatherFrequency="30"),
    "Highwater": Site(slurm={"JobAcctGatherFrequency": "30"}),
}
SETTLE_SECONDS, FLAT_SECONDS = 30, 60

# Reads and parses a kernel file, as the sampler does. Its speed here and there scales CPU times.
YARDSTICK = """
import os, time
file = os.open("/proc/vmstat", os.O_RDONLY)
start = time.process_time()
for _ in range(3000):
    os.pread(file, 8192, 0).split()
print(time.process_time() - start)
"""


@dataclasses.dataclass(frozen=True)
class Step:
    cluster: Cluster
    job: Job
    stepd: int

    def helpers(self) -> list[int]:
        return helpers_of(self.cluster, self.stepd, "watch")

    def tasks(self) -> list[str]:
        return self.cluster.run(f"pgrep -P {self.stepd} -x burn", check=False).stdout.split()

    def samplers(self) -> list[str]:
        """Folders in /proc: Highwater's thread and its helper, or else Slurm's polling thread."""
        name = "highwater" if self.helpers() else "acctg"
        comm = self.cluster.run(f"grep -lx {name} /proc/{self.stepd}/task/*/comm").stdout.strip()
        return [comm.removeprefix("/proc/").removesuffix("/comm"), *map(str, self.helpers())]

    def activity(self) -> tuple[float, int]:
        """Seconds of CPU, with those of the helper's writers, and wake-ups."""
        seconds, wakeups = 0.0, 0
        for folder in self.samplers():
            seconds += int(self.cluster.read(f"/proc/{folder}/schedstat").split()[0]) / 1e9
            wakeups += status(self.cluster, folder)["voluntary_ctxt_switches"]
        for helper in self.helpers():
            fields = self.cluster.read(f"/proc/{helper}/stat").rpartition(")")[2].split()
            seconds += (int(fields[13]) + int(fields[14])) / 100
        return seconds, wakeups

    def private_kib(self) -> int:
        sizes = (status(self.cluster, pid) for pid in (self.stepd, *self.helpers()))
        return sum(size["RssAnon"] + size["VmPTE"] for size in sizes)


@contextlib.contextmanager
def idle_step(cluster: Cluster, tasks: int, burn: str = "hold 1") -> Iterator[Step]:
    job = cluster.sbatch(
        f"srun burn block USR1 {burn} ready up catch USR1", f"-n{tasks} -N1 --mem=3000"
    )
    job.await_file("up", 600)
    step = Step(cluster, job, stepd_pid(cluster, job.id))
    poll(lambda: len(step.tasks()) == tasks, "every task to start", 600)
    try:
        yield step
    finally:
        cluster.cancel_all()


def _traced(step: Step, options: str, script: str) -> str:
    """strace's output for slurmstepd and the helper while `script` runs."""
    targets = " ".join(f"-p {pid}" for pid in (step.stepd, *step.helpers()))
    attach = f"strace -f {options} -o /run/trace {targets} 2>/run/attached & sleep 2"
    step.cluster.run(f"{attach}\n{script}\nkill -INT $!; wait", check=False, timeout=1800)
    return step.cluster.read("/run/trace")


def exits(cluster: Cluster, _: range) -> None:
    """System calls in slurmstepd and the helper while tasks exit one by one."""
    counts = (12, 60, 120)
    header("System calls", *(f"{count} tasks" for count in counts))
    for name, site in SITES.items():
        cluster.configure(site)
        totals = []
        for count in counts:
            with idle_step(cluster, count) as step:
                time.sleep(10)
                end_each = (
                    f"for task in {' '.join(step.tasks())}; do kill -USR1 $task; "
                    "while [ -e /proc/$task ]; do sleep 0.05; done; sleep 0.1; done; sleep 2"
                )
                totals.append(_traced(step, "-c -U calls", end_each).splitlines()[-1].split()[0])
        row(name, *totals)


def flat(cluster: Cluster, _: range) -> None:
    """CPU, wake-ups, memory and time in Slurm's task lock while memory is flat."""
    python = [sys.executable, "-c", YARDSTICK]
    native = float(subprocess.run(python, capture_output=True, check=True).stdout)
    slowdown = float(cluster.run("python3 -", stdin=YARDSTICK).stdout) / native
    header(
        "Plugin",
        "Tasks",
        "CPU",
        f"CPU / {slowdown:.0f}",
        "Wake-ups a second",
        "Memory, KiB",
        "Lock, µs",
    )
    for name, site in SITES.items():
        cluster.configure(site, environment=TIMED)
        for tasks in (1, 128):
            with idle_step(cluster, tasks) as step:
                time.sleep(SETTLE_SECONDS)
                before, memory, start = step.activity(), step.private_kib(), time.monotonic()
                time.sleep(FLAT_SECONDS)
                after, elapsed = step.activity(), time.monotonic() - start
                cpu = (after[0] - before[0]) / elapsed
                row(
                    name,
                    tasks,
                    f"{cpu:.3%}",
                    f"{cpu / slowdown:.4%}",
                    f"{(after[1] - before[1]) / elapsed:.2f}",
                    f"{memory} to {step.private_kib()}",
                    _median_poll(step),
                )


def _median_poll(step: Step) -> int:
    step.cluster.run("rm -f /run/poll-times")
    for _ in range(3):
        step.job.sstat("0")
        time.sleep(1)
    lines = (line.split() for line in step.cluster.read("/run/poll-times").splitlines())
    return round(statistics.median(int(held) for pid, held in lines if int(pid) == step.stepd))


def launch(cluster: Cluster, rounds: range) -> None:
    """`srun true` from start to end. The plugins take turns, ten runs at a time."""
    script = "for _ in $(seq 11); do /usr/bin/time -f %e srun true; sleep 0.7; done"
    times: dict[str, list[float]] = {name: [] for name in SITES}
    for _ in rounds:
        for name, site in SITES.items():
            cluster.configure(site)
            printed = cluster.salloc(script).output()
            times[name] += map(float, re.findall(r"^[\d.]+$", printed, re.MULTILINE)[1:])
    header("Plugin", "Runs", "Median, s", "Fastest, s")
    for name, seconds in times.items():
        row(name, len(seconds), f"{statistics.median(seconds):.2f}", min(seconds))


def pss(cluster: Cluster, _: range) -> None:
    """For how long reading PSS holds the mmap lock of a process that grows to 1 GiB."""
    cluster.configure(SITES["Highwater"])
    burn = "small-pages ready up await grow repeat 8 { hold 128 sleep 3 } ready grown"
    with idle_step(cluster, 1, burn) as step:
        poll(step.helpers, "the helper")
        folder = step.job.folder
        script = f"touch {folder}/grow; until [ -e {folder}/grown ]; do sleep 1; done; sleep 30"
        trace = _traced(step, "-T -y -e trace=pread64", script)
    held = [1000 * float(s) for s in re.findall(r"smaps_rollup.*<([\d.]+)>$", trace, re.MULTILINE)]
    header("Reads", "Longest, ms", "Total, ms")
    row(len(held), f"{max(held):.0f}", f"{sum(held):.0f}")
