"""The command against a real slurmdbd that holds very many jobs."""

import json

from harness.cluster import Cluster
from harness.host import poll
from harness.sites import Site

from .table import header, row

SQL = "mariadb --batch --skip-column-names slurm_acct_db"
FIRST_COPY = 1_000_000
SECONDS_APART = 20


def _copy_rows(cluster: Cluster, table: str, where: str, count: int) -> None:
    """Each copy has an id of its own, and ran a little earlier than the one before."""
    columns = cluster.run(SQL, stdin=f"show columns from {table}").stdout.splitlines()
    names = [line.split()[0] for line in columns]
    changed = dict.fromkeys(("job_db_inx", "id_job"), f"{FIRST_COPY} + seq") | {
        time: f"{time} - {SECONDS_APART} * seq"
        for time in ("time_submit", "time_eligible", "time_start", "time_end")
    }
    values = ", ".join(changed.get(name, f"`{name}`") for name in names)
    insert = f"insert into {table} select {values} from {table}, seq_1_to_{count} where {where}"
    cluster.run(SQL, stdin=insert, timeout=3600)


def _fill(cluster: Cluster, jobs: int) -> None:
    """Runs one job with an srun, and copies its rows."""
    job = cluster.sbatch("srun burn hold 100 sleep 2", "-J copied --mem=1000")
    job.step("0")
    prefix = cluster.run("sacctmgr -nP show cluster format=cluster").stdout.strip()
    ended = f"select job_db_inx from {prefix}_job_table where id_job = {job.id} and time_end > 0"
    index = poll(lambda: cluster.run(SQL, stdin=ended).stdout.strip(), "the job's row")
    for table in ("job", "step"):
        _copy_rows(cluster, f"{prefix}_{table}_table", f"job_db_inx = {index}", jobs - 1)


def slurmdbd(cluster: Cluster, jobs: range) -> None:
    """`waste` and `advise` on a database of so many jobs, beside one plain sacct of them all."""
    cluster.configure(Site())
    _fill(cluster, len(jobs))
    folder = cluster.new_folder()
    calls = {
        "sacct": "sacct -nP -S now-30days -o JobID,State,ReqMem,MaxRSS",
        "waste": "highwater waste --since=30d --format=json",
        "advise": "highwater advise --name=copied --since=30d --format=json",
    }
    header("Command", "Seconds", "CPU with its sacct, s", "Largest process, MiB")
    for name, call in calls.items():
        timed = f"/usr/bin/time -f '%e %U %S %M' {call} >{name}"
        said = cluster.run(timed, user="user1", folder=folder, timeout=3600).stderr
        elapsed, user, system, kib = map(float, said.splitlines()[-1].split())
        row(name, f"{elapsed:.0f}", f"{user + system:.0f}", f"{kib / 1024:.0f}")

    for name, key in (("waste", "jobs"), ("advise", "runs")):
        print(f"{name} counted {json.loads(cluster.read(f'{folder}/{name}'))[key]:,} jobs")
