"""Steps of very many tasks, and jobs of very many steps."""

import json
import time

from harness.accounting import MIB
from harness.cluster import Cluster
from harness.jobs import Job
from harness.sites import Site

from .steps import Step, idle_step
from .table import header, row

TASKS, DESCRIPTORS = 1024, 8192
STEPS, FLAT_SECONDS = 100, 30


def many_tasks(cluster: Cluster, _: range) -> None:
    """1,024 tasks of which one holds 50 MiB, with fewer descriptors than they could use."""
    cluster.configure(Site(slurm={"MaxTasksPerNode": str(TASKS), "MessageTimeout": "100"}))
    # Slurm itself takes three for each task.
    cluster.run(f"prlimit --pid {cluster.slurmd_pid()} --nofile={DESCRIPTORS}")
    with idle_step(cluster, TASKS, "rank 700 { hold 50 }") as step:
        time.sleep(20)
        limit = cluster.run(f"prlimit --pid {step.stepd} --nofile -o SOFT --noheadings").stdout
        held = cluster.run(f"ls /proc/{step.stepd}/fd | wc -l").stdout
        cluster.run(f"kill -USR1 {' '.join(step.tasks())}")
        step.job.wait(timeout=900)
    ended = step.job.step("0")
    header("Descriptor limit", "Held", "State", "MaxRSS, MiB", "MaxRSSTask", "Lines logged")
    answer = (ended["State"], f"{ended.mib('MaxRSS'):.0f}", ended["MaxRSSTask"])
    row(int(limit), int(held), *answer, len(cluster.complaints()))


def many_steps(cluster: Cluster, _: range) -> None:
    """100 steps of one job that hold 2 MiB each, and all watch the job's cgroup."""
    cluster.configure(Site(slurm={"JobAcctGatherFrequency": "30"}))
    cluster.run(f"salloc --no-shell -w n1 -n{STEPS} --mem=3000 -J crowd", user="user1")
    number = int(cluster.run("squeue -h -n crowd -o %A").stdout)
    job = Job(cluster, number, cluster.new_folder())
    for each in range(STEPS):
        call = f"srun --jobid={job.id} -n1 --exact --mem=20 burn hold 2 ready {each} pause"
        cluster.start(call, user="user1", folder=job.folder, check=False, timeout=3600)
        job.await_file(str(each))
    time.sleep(FLAT_SECONDS)

    stepds = cluster.run(rf"pgrep -f '^slurmstepd: \[{job.id}\.[0-9]+\]'").stdout.split()
    sampled = [Step(cluster, job, int(stepd)) for stepd in stepds[::10]]
    before = [(step.activity(), time.monotonic()) for step in sampled]
    time.sleep(FLAT_SECONDS)
    cpu = wakeups = 0.0
    for step, (first, start) in zip(sampled, before, strict=True):
        last, elapsed = step.activity(), time.monotonic() - start
        cpu += (last[0] - first[0]) / elapsed / len(sampled)
        wakeups += (last[1] - first[1]) / elapsed / len(sampled)

    shown = json.loads(cluster.run(f"highwater show {job.id} --from=node --format=json").stdout)
    need = f"{shown['need_bytes'] / MIB:.0f}"
    header("Steps", "CPU a step", "Wake-ups a second a step", "Job's need, MiB", "Lines logged")
    row(len(stepds), f"{cpu:.3%}", f"{wakeups:.2f}", need, len(cluster.complaints()))

    # All at once, their ends would swamp an emulated node.
    cluster.run("for task in $(pgrep -x burn); do kill $task; sleep 1; done", timeout=900)
    cluster.cancel_all()
