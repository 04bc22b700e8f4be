"""The body of examples/demo --cluster."""

import dataclasses
import sys
from concurrent.futures import ThreadPoolExecutor

from . import accuracy, real_pace
from .cases import CASES, Case, tolerance
from .cluster import Cluster, running_cluster
from .guests import GUESTS
from .hard_cases import BRIEF_CASES
from .host import HarnessError, say
from .retries import all_runs, finish, submit
from .sites import Site, stock

SITES = {"linux": stock("linux"), "cgroup": stock("cgroup"), "highwater": Site()}

# Longer than JobAcctGatherFrequency, so that Slurm's polls get their chance.
LINGER = 7


def max_rss(cluster: Cluster, plugin: str) -> list[float]:
    def run(case: Case) -> float:
        return cluster.sbatch(case.script(LINGER)).step().mib("MaxRSS")

    say(f"Running {len(CASES)} jobs under jobacct_gather/{plugin}")
    cluster.configure(SITES[plugin])
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(run, CASES.values()))


def compare(cluster: Cluster) -> None:
    answers = [max_rss(cluster, plugin) for plugin in SITES]
    print(f"\nMaxRSS in MiB, from sacct on Slurm {cluster.guest.release}\n")
    print(f"{'The job':38}{'truth':>6}" + "".join(f"{plugin:>10}  " for plugin in SITES))
    for case, row in zip(CASES.values(), zip(*answers, strict=True), strict=True):
        cells = (
            f"{mib:10.0f} {' ' if abs(mib - case.need) <= tolerance(case.need) else '!'}"
            for mib in row
        )
        print(f"{case.description:38}{case.need:6}{''.join(cells)}")
    print("\n! is wrong by more than 3% and 8 MiB")


def show(cluster: Cluster, title: str, options: str, script: str) -> None:
    print(f"\n{title}\n\n$ sbatch {options} --wrap '{script}'", flush=True)
    print(cluster.sbatch(script, options).output(), end="", flush=True)


def show_a_retry(cluster: Cluster) -> None:
    options, script = "--mem=100M --mem-retry", "burn hold 150 && echo done"
    print("\nA job asks for too little, and runs again by itself:")
    print(f"\n$ sbatch {options} --wrap '{script}'", flush=True)
    job = submit(cluster, script, options)
    finish(cluster, job)
    print(all_runs(cluster, job), end="", flush=True)


def show_the_probe() -> None:
    """Under plain emulation these tools would live long enough to be sampled."""
    case = BRIEF_CASES["short-tools"]
    job = {"job": dataclasses.replace(case, options=f"{case.options} --mem-report")}
    phases = [
        accuracy.phase(job, accuracy.WITHOUT_PROBE),
        accuracy.phase(job, accuracy.WITH_PROBE, before=accuracy.AWAIT_PROBE),
    ]
    results = real_pace.run(real_pace.MACHINES["6.12"], phases)
    print(
        "\nAt a real CPU's pace, a job deletes a file of 300 MiB, and runs six tools in turn"
        f"\nthat each hold 73 MiB for a few milliseconds. It needs {case.need}."
    )
    for title, files in zip(("With probe=no:", "With the kernel probe:"), results, strict=True):
        print(f"\n{title}\n\n{files['job/output']}", end="", flush=True)


def main() -> None:
    with running_cluster(GUESTS["24.11-v2"]) as cluster:
        compare(cluster)
        show(
            cluster,
            "A user asks what to request next time:",
            "--mem=2G --mem-report",
            "burn hold 60 write data 300 sleep 2 ramp 200 4 alloc a 200 sleep 3 free a sleep 3",
        )
        show(
            cluster,
            "A job runs out of memory, and is told why without asking:",
            "--mem=300M",
            "burn name solver write /dev/shm/$SLURM_JOB_ID 100 ramp 400 6",
        )
        show_a_retry(cluster)
    show_the_probe()


if __name__ == "__main__":
    try:
        main()
    except HarnessError as error:
        sys.exit(str(error))
