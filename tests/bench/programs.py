"""Real programs: the smallest --mem that each survives, beside what each plugin says."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

from harness.cluster import Cluster
from harness.sites import Site, stock

from .table import header, row

PACKAGES = "xz-utils sqlite3 python3-numpy default-jre-headless openmpi-bin python3-mpi4py"
FOLDER = "/scratch/programs"
AMPLE = 600
JAVA = "java -Xint -XX:+UseSerialGC -XX:+AlwaysPreTouch"

INPUTS = rf"""
mkdir -p {FOLDER} && cd {FOLDER} && [ ! -e text ] || exit 0
head -c 24M /dev/urandom | base64 -w 120 >text
head -c 2M text >short
printf '#include <map>\n#include <string>\nstd::map<std::string, int> m{{{{"a", 1}}}};' >map.cpp
"""

POOL = """
import multiprocessing, time
table = b"x" * (60 << 20)
def work(_):
    own = b"y" * (30 << 20)
    barrier.wait()
    return len(own) + table[::4096].count(0)
barrier = multiprocessing.Barrier(3)
with multiprocessing.Pool(3) as pool:
    pool.map(work, range(3), 1)
"""

SHARED_WINDOW = """
from mpi4py import MPI
world = MPI.COMM_WORLD
window = MPI.Win.Allocate_shared(80 << 20 if world.rank == 0 else 0, 1, comm=world)
memory = memoryview(window.Shared_query(0)[0])
for page in range(0, len(memory), 4096):
    memory[page] = 1
world.Barrier()
"""

TABLE = """create table t as with recursive n(i) as (select 1 union all select i + 1 from n
    where i < 20000) select i, zeroblob(3000) b from n; select sum(length(hex(b))) from t"""


@dataclasses.dataclass(frozen=True)
class Program:
    script: str
    adapts: bool = False
    """It sizes its memory by its limit, so a smaller --mem changes its need."""


PROGRAMS = {
    "sort": Program(f"LC_ALL=C sort --parallel=1 -S 200M {FOLDER}/text -o sorted && rm sorted"),
    "xz -9": Program(f"xz -9 -T1 -c {FOLDER}/short >/dev/null"),
    "g++": Program(f"g++ -std=c++20 -c {FOLDER}/map.cpp"),
    "SQLite": Program(f"sqlite3 db 'pragma cache_size=-40000; {TABLE}' && rm db"),
    "NumPy": Program("python3 -c 'import numpy; a = numpy.ones(8 << 20); (a + a).sum()'"),
    "JVM": Program(f"{JAVA} -Xms96m -Xmx96m -version"),
    "JVM, heap of half its --mem": Program(
        f"{JAVA} -Xm{{s,x}}$((SLURM_MEM_PER_NODE / 2))m -version", adapts=True
    ),
    "multiprocessing": Program(f"python3 -c '{POOL}'"),
    "Open MPI": Program(
        "env -i PATH=$PATH HOME=$HOME mpirun --oversubscribe --bind-to none -n 2 "
        f"--mca pml ob1 --mca btl self,vader python3 -c '{SHARED_WINDOW}'"
    ),
}


def survives(cluster: Cluster, program: Program, mem: int) -> bool:
    """A job that thrashes for two minutes has not."""
    cluster.write(path := f"{FOLDER}/job-{id(program)}", program.script)
    job = cluster.sbatch(f"timeout -s KILL 120 bash {path} && echo survived", f"--mem={mem}")
    return "survived" in job.output() and job.record()["oom_kills"] == 0


def smallest_mem(cluster: Cluster, program: Program, works: int) -> int:
    """By bisection, to within 3% or 2 MiB."""
    fails = works // 2
    while survives(cluster, program, fails):
        works, fails = fails, fails // 2
    while works - fails > max(2, 0.03 * works):
        middle = (works + fails) // 2
        works, fails = (middle, fails) if survives(cluster, program, middle) else (works, middle)
    return works


def _stock_answers(cluster: Cluster, plugin: str) -> list[str]:
    cluster.configure(stock(plugin))
    with ThreadPoolExecutor(2) as pool:
        steps = pool.map(
            lambda program: cluster.sbatch(program.script, f"--mem={AMPLE}").step(),
            PROGRAMS.values(),
        )
        return [f"{step.mib('MaxRSS'):.0f}" if step["MaxRSS"] else "none" for step in steps]


def _our_answers(cluster: Cluster, program: Program) -> list[object]:
    job = cluster.sbatch(f"{program.script} && echo survived", f"--mem={AMPLE}")
    assert "survived" in job.output(), job.output()
    need, suggested = job.record()["need_bytes"] >> 20, job.record()["suggested_mem_mib"]
    if not survives(cluster, program, suggested):
        return ["", need, suggested, "NO"]
    return [smallest_mem(cluster, program, suggested), need, suggested, "yes"]


def programs(cluster: Cluster, _: range) -> None:
    """Real programs, in a guest that has them installed."""
    cluster.configure(Site())
    cluster.run(INPUTS)
    with ThreadPoolExecutor(2) as pool:
        ours = list(pool.map(lambda program: _our_answers(cluster, program), PROGRAMS.values()))
    theirs = [_stock_answers(cluster, plugin) for plugin in ("linux", "cgroup")]
    header("Program", "Smallest --mem", "Highwater", "Suggested", "Survives", "linux", "cgroup")
    for (name, program), answers, *stock_answers in zip(
        PROGRAMS.items(), ours, *theirs, strict=True
    ):
        row(name + (" (adapts)" if program.adapts else ""), *answers, *stock_answers)
