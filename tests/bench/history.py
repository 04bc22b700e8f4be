"""Times `highwater show` on a generated history of a million jobs, with a stand-in for sacct.

Usage: PYTHONPATH=tests python3 -m bench.history PATH/TO/highwater
"""

import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness.host import SOURCE

from .advise import FIELDS, SACCT
from .table import header, row

DAYS, JOBS_A_DAY, NODES, USERS = 10, 100_000, 1000, 200
WIDE_NODES = 500
SAMPLE = json.loads((SOURCE / "tests/released/1.0.0/record.json").read_text())
START = int(SAMPLE["steps"][0]["started"])


def start_of(job: int) -> int:
    return START + (job - 1) // JOBS_A_DAY * 86400


def sample_line(start: int) -> str:
    """The sample as it would be at another time. Only its times have ten digits and a fraction."""
    record = SAMPLE | {"job_id": "JOB", "node": "NODE", "uid": os.getuid()}
    line = json.dumps(record, separators=(",", ":"))
    return re.sub(r"\b\d{10}(?=\.)", lambda time: str(int(time[0]) - START + start), line)


def nodes_of(job: int) -> range:
    if job % JOBS_A_DAY == JOBS_A_DAY // 2:
        return range(WIDE_NODES)
    node = job * 7919 // 5 % NODES
    return range(node, node + 1)


def folder_of(job: int) -> str:
    """Every fifth job is ours."""
    return str(os.getuid() + (0 if job % 5 == 0 else 1 + job // 5 % (USERS - 1)))


def write_day(history: Path, day: int) -> None:
    """The last day still has a file for each node, and the others are packed."""
    start = start_of(day * JOBS_A_DAY + 1)
    date, line = time.strftime("%F", time.gmtime(start)), sample_line(start)
    files: dict[Path, list[tuple[int, int]]] = {}
    for job in range(day * JOBS_A_DAY + 1, (day + 1) * JOBS_A_DAY + 1):
        for node in nodes_of(job):
            name = f"{date}/n{node}.jsonl" if day == DAYS - 1 else f"{date}.jsonl"
            files.setdefault(history / folder_of(job) / name, []).append((job, node))
    for path, records in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w") as lines:
            for job, node in records:
                named = line.replace('"JOB"', str(job), 1).replace("NODE", f"n{node}", 1)
                lines.write(named + "\n")


def write_rows(path: Path, job: int) -> None:
    nodes = nodes_of(job)
    cells = {
        "JobIDRaw": job,
        "State": "COMPLETED",
        "ExitCode": "0:0",
        "Submit": start_of(job),
        "Start": start_of(job),
        "End": start_of(job) + 9,
        "ElapsedRaw": 9,
        "NNodes": len(nodes),
        "AllocTRES": f"cpu={len(nodes)},mem={800 * len(nodes)}M,node={len(nodes)}",
        "UID": os.getuid(),
        "NodeList": f"n[{nodes[0]}-{nodes[-1]}]",
    }
    rows = (cells | {"JobID": name} for name in (job, f"{job}.0"))
    path.write_text("".join(";".join(str(its.get(f, "")) for f in FIELDS) + "\n" for its in rows))


def cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds_to_show(highwater: str, folder: Path, job: int, *, cached: bool) -> tuple[float, float]:
    """The elapsed time, and the CPU time with the stand-in's."""
    if not cached:
        for path in (folder / "history" / folder_of(job)).rglob("*.jsonl"):
            with path.open() as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    environment = {"PATH": f"{folder}:/usr/bin", "SLURM_CONF": f"{folder}/slurm.conf"}
    began, cpu_before = time.monotonic(), cpu_of_children()
    shown = subprocess.check_output([highwater, "show", str(job)], env=environment, text=True)
    elapsed = time.monotonic() - began
    assert "its owner's history" in shown, shown
    assert "COMPLETED after" in shown, f"the stand-in for sacct was not heard:\n{shown}"
    assert "missing" not in shown, shown
    return elapsed, cpu_of_children() - cpu_before


def main(highwater: str) -> None:
    os.umask(0o077)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        (folder / "slurm.conf").write_text("ClusterName=bench\n")
        settings = f"history={folder}/history dir={folder}/state"
        (folder / "plugstack.conf").write_text(f"optional spank_highwater.so {settings}\n")
        (folder / "sacct").write_text(SACCT)
        (folder / "sacct").chmod(0o755)
        for day in range(DAYS):
            write_day(folder / "history", day)
        os.sync()
        sizes = [path.stat().st_size for path in (folder / "history").rglob("*.jsonl")]
        print(f"{DAYS * JOBS_A_DAY:,} jobs: {len(sizes):,} files, {sum(sizes) / 2**30:.1f} GiB\n")

        header("Day", "Nodes", "CPU, s", "From the page cache, s", "From the disk, s")
        for label, day in (("packed", DAYS - 2), ("today", DAYS - 1)):
            for job in (day * JOBS_A_DAY + 12345, day * JOBS_A_DAY + JOBS_A_DAY // 2):
                write_rows(folder / "rows", job)
                warm, cold = (
                    [seconds_to_show(highwater, folder, job, cached=cached) for _ in range(5)]
                    for cached in (True, False)
                )
                medians = (
                    statistics.median(times[part] for times in runs)
                    for runs, part in ((warm, 1), (warm, 0), (cold, 0))
                )
                row(label, len(nodes_of(job)), *(f"{each:.3f}" for each in medians))


if __name__ == "__main__":
    main(sys.argv[1])
