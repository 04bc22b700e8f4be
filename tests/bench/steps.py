"""A running step, and what its accounting costs."""

import contextlib
import dataclasses
from collections.abc import Iterator

from harness.cluster import Cluster
from harness.host import poll
from harness.jobs import Job
from harness.processes import helpers_of, status, stepd_pid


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
        f"srun burn block USR1 {burn} ready up catch USR1", f"-n{tasks} -N1 -O --mem=3000"
    )
    job.await_file("up", 600)
    step = Step(cluster, job, stepd_pid(cluster, job.id))
    poll(lambda: len(step.tasks()) == tasks, "every task to start", 600)
    try:
        yield step
    finally:
        cluster.cancel_all()


def system_calls(step: Step, script: str) -> int:
    """Of slurmstepd and the helper while `script` runs. strace would slow them a hundredfold."""
    threads = " ".join(f"/proc/{pid}/task" for pid in (step.stepd, *step.helpers()))
    counted = step.cluster.run(
        f"""set -e; cd /sys/kernel/tracing
        echo >trace; echo 1 >options/event-fork
        find {threads} -mindepth 1 -maxdepth 1 -printf '%f ' >set_event_pid
        echo 1 >events/raw_syscalls/sys_enter/enable
        {script}
        echo 0 >events/raw_syscalls/sys_enter/enable
        awk '/^(entries|overrun):/ {{ sum += $2 }} END {{ print sum }}' per_cpu/*/stats""",
        timeout=1800,
    )
    return int(counted.stdout)


def helper_reads(step: Step, script: str) -> str:
    """strace's account of what the helper reads while `script` runs, with the times."""
    (helper,) = poll(step.helpers, "the helper")
    attach = f"strace -T -y -e trace=pread64 -o /run/trace -p {helper} 2>/dev/null & sleep 2"
    step.cluster.run(f"{attach}\n{script}\nkill -INT $!; wait", check=False, timeout=1800)
    return step.cluster.read("/run/trace")
