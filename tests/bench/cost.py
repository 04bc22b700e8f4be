"""What accounting costs, under Slurm's cgroup plugin and under both of Highwater's."""

import collections
import re
import statistics
import subprocess
import sys
import time

from harness.cluster import Cluster
from harness.sites import Site, stock

from .steps import Step, helper_reads, idle_step, system_calls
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

# The largest process whose PSS is read, in small pages.
LARGEST_PSS = """
import mmap, time
memory = mmap.mmap(-1, 2 << 30, mmap.MAP_PRIVATE)
memory.madvise(mmap.MADV_NOHUGEPAGE)
memory[::4096] = bytes(len(memory) // 4096)
start = time.process_time()
open("/proc/self/smaps_rollup").read()
print(time.process_time() - start)
"""


def _on_host(python: str) -> float:
    done = subprocess.run([sys.executable, "-c", python], capture_output=True, check=True)
    return float(done.stdout)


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
                totals.append(system_calls(step, end_each))
        row(name, *totals)


def flat(cluster: Cluster, _: range) -> None:
    """CPU, wake-ups, memory and time in Slurm's task lock while memory is flat."""
    slowdown = float(cluster.run("python3 -", stdin=YARDSTICK).stdout) / _on_host(YARDSTICK)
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
    """`srun true` and sbatch from start to end. The plugins take turns, ten runs at a time."""
    calls = ("srun true", "sbatch --test-only --wrap=true")
    times: dict[tuple[str, str], list[float]] = collections.defaultdict(list)
    for _ in rounds:
        for name, site in SITES.items():
            cluster.configure(site)
            for call in calls:
                script = f"TIMEFORMAT=%3R; for _ in $(seq 12); do time {call}; sleep 0.7; done"
                printed = cluster.salloc(script).output()
                times[call, name] += map(float, re.findall(r"^[\d.]+$", printed, re.MULTILINE)[2:])
    header("Call", "Plugin", "Runs", "Median, s", "Fastest, s")
    for key, seconds in sorted(times.items()):
        row(*key, len(seconds), f"{statistics.median(seconds):.3f}", min(seconds))


def pss(cluster: Cluster, _: range) -> None:
    """For how long reading PSS holds the mmap lock of a process that grows to 1 GiB."""
    cluster.configure(SITES["Highwater"])
    burn = "small-pages ready up await grow repeat 8 { hold 128 sleep 3 } ready grown"
    with idle_step(cluster, 1, burn) as step:
        folder = step.job.folder
        script = f"touch {folder}/grow; until [ -e {folder}/grown ]; do sleep 1; done; sleep 30"
        trace = helper_reads(step, script)
    held = [1000 * float(s) for s in re.findall(r"smaps_rollup.*<([\d.]+)>$", trace, re.MULTILINE)]
    header("Reads", "Longest, ms", "Total, ms", "One of 2 GiB on the host, ms")
    row(len(held), f"{max(held):.0f}", f"{sum(held):.0f}", f"{1000 * _on_host(LARGEST_PSS):.0f}")
