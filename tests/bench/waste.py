"""Times `highwater waste` on a month of generated jobs, which a stand-in for sacct serves.

Usage: PYTHONPATH=tests python3 -m bench.waste PATH/TO/highwater [JOBS [stock]]

With "stock", the rows are a stock plugin's, at a site that has since begun to keep a history.
"""

import calendar
import json
import math
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .advise import out_cells

FIRST_END = 1_735_689_600  # 2025-01-01
SPAN = 30 * 86400


def shape(job: int) -> tuple[int, int, int]:
    """The request and the need in MiB, and the seconds that the job ran."""
    request = 1024 * (2 + job % 7 * 9)
    return request, request * (5 + job * 7919 % 80) // 100, 60 + job * 104729 % 7200


def end_of(job: int, jobs: int) -> int:
    return FIRST_END + job * SPAN // (jobs + 1)


def rows(job: int, jobs: int, *, stock: bool) -> list[dict[str, str]]:
    """A batch step, an extern step and one srun. Half of the jobs have a name of their own."""
    request, need, seconds = shape(job)
    end = end_of(job, jobs)
    size = need << 20
    shared = {
        "State": "COMPLETED",
        "ExitCode": "0:0",
        "Submit": f"{end - seconds - 1}",
        "Start": f"{end - seconds}",
        "End": f"{end}",
        "ElapsedRaw": f"{seconds}",
        "NNodes": "1",
        "AllocTRES": f"billing=1,cpu=1,mem={request}M,node=1",
        "NodeList": "n1",
        "Cluster": "main",
    }
    allocation = {
        "JobID": f"{job}",
        "JobIDRaw": f"{job}",
        "UID": f"{1000 + job % 499}",
        "User": f"user{job % 499}",
        "JobName": f"nf-ALIGN_({job})" if job % 2 else f"solver{job % 10}",
        "SubmitLine": "sbatch job.sh",
        "TotalCPU": "00:45.000",
        "TimelimitRaw": "180",
    }
    usage = (
        f"cpu=00:59:00,energy=0,fs/disk=123456,fs/mem_high={size},fs/mem_low={size},"
        f"fs/mem_node={size},fs/mem_pss={size},mem={size},pages=0,vmem={size}"
    )
    most, least, total = out_cells(size, request << 20)
    if stock:
        usage = f"cpu=00:59:00,energy=0,fs/disk=123456,mem={size},pages=0,vmem={size}"
        most = least = total = "energy=0,fs/disk=1234"
    step = {
        "NTasks": "1",
        "TotalCPU": "00:15.000",
        "TRESUsageInMax": usage,
        "TRESUsageInMaxNode": "cpu=n1,energy=n1,fs/disk=n1,fs/mem_node=n1,mem=n1,pages=n1,vmem=n1",
        "TRESUsageInTot": usage,
        "TRESUsageOutMax": most,
        "TRESUsageOutMin": least,
        "TRESUsageOutTot": total,
    }
    # Under a stock plugin the steps' peaks add up, so only the srun has one.
    idle = {"TRESUsageInMax": "mem=0", "TRESUsageInTot": "mem=0"} if stock else {}
    steps = (
        {"JobID": f"{job}.batch"} | idle,
        {"JobID": f"{job}.extern"} | idle,
        {"JobID": f"{job}.0"},
    )
    return [shared | allocation, *(shared | step | own for own in steps)]


def sacct(jobs: int, words: list[str], *, stock: bool) -> None:
    options = dict(word.partition("=")[::2] for word in words)
    delimiter, fields = options["--delimiter"], options["--format"].split(",")
    if "--jobs" in options:
        for job in map(int, options["--jobs"].split(",")):
            its = rows(job, jobs, stock=stock)
            lines = ([row.get(field, "") for field in fields] for row in its)
            print("\n".join(map(delimiter.join, lines)))
        return

    def first_to_end_from(option: str) -> int:
        second = calendar.timegm(time.strptime(options[option], "%Y-%m-%dT%H:%M:%S"))
        return min(max(1, -((FIRST_END - second) * (jobs + 1) // SPAN)), jobs + 1)

    assert fields == ["JobIDRaw", "JobID", "End"]
    for job in range(first_to_end_from("--starttime"), first_to_end_from("--endtime")):
        print(f"{job}{delimiter}{job}{delimiter}{end_of(job, jobs)}")


def cost(pid: int) -> tuple[float, float, int]:
    """Waits for the process to end. Its CPU seconds, its children's, and its own peak KiB."""
    peak = 0
    while os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
        status = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()
        peak = int(status[0]) if status else peak
        time.sleep(0.01)
    ticks = Path(f"/proc/{pid}/stat").read_text().split()[13:17]
    seconds = [int(count) / os.sysconf("SC_CLK_TCK") for count in ticks]
    return sum(seconds[:2]), sum(seconds[2:]), peak


def write_site(folder: str) -> None:
    """Each user has a folder in the history, which began after the last of the jobs."""
    for user in range(1000, 1499):
        own = Path(folder, "history", str(user))
        (own / "2025-06-01").mkdir(parents=True)
        own.chmod(0o700)
        if os.geteuid() == 0:
            os.chown(own, user, -1)
    Path(folder, "slurm.conf").write_text("ClusterName=main\n")
    settings = f"history={folder}/history dir={folder}/state"
    Path(folder, "plugstack.conf").write_text(f"optional spank_highwater.so {settings}\n")


def main(highwater: str, jobs: int, kind: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_site(folder)
        stand_in = shlex.join([sys.executable, "-m", "bench.waste", "sacct", str(jobs), kind])
        for name, script in (("sacct", f'exec {stand_in} "$@"'), ("sinfo", "echo n1 64 256000")):
            Path(folder, name).write_text(f"#!/bin/sh\n{script}\n")
            Path(folder, name).chmod(0o755)
        answer = Path(folder, "waste.json")
        call = [highwater, "waste", "--since=2020-01-01", "--format=json", "-o", str(answer)]
        environment = os.environ | {
            "PATH": f"{folder}:{os.environ['PATH']}",
            "PYTHONPATH": str(Path(__file__).parents[1]),
            "SLURM_CONF": f"{folder}/slurm.conf",
        }
        began = time.monotonic()
        with subprocess.Popen(call, env=environment) as command:
            own, sacct_seconds, peak = cost(command.pid)
        elapsed = time.monotonic() - began
        found = json.loads(answer.read_text())

    needed = sum(need * ran for _, need, ran in map(shape, range(1, jobs + 1))) / 1024 / 3600
    assert found["jobs"] == jobs
    assert math.isclose(found["needed_gib_hours"], needed)
    print(f"{jobs:,} jobs in {elapsed:.1f} s, and {peak / 1024:.0f} MiB at most")
    print(f"CPU: {own:.1f} s in highwater, {sacct_seconds:.1f} s in the stand-in for sacct")


if __name__ == "__main__":
    if sys.argv[1] == "sacct":
        sacct(int(sys.argv[2]), sys.argv[4:], stock=sys.argv[3] == "stock")
    else:
        main(
            sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 1_000_000, "".join(sys.argv[3:])
        )
