"""`highwater waste` on jobs whose needs are known, and the other ways in which figures go out."""

import contextlib
import csv
import json
import re
import secrets
import shlex
from collections.abc import Iterator
from typing import Any

import pytest

from harness.accounting import MIB
from harness.cases import about
from harness.cluster import Cluster
from harness.command import ask, refusal, running
from harness.host import SOURCE, poll
from harness.jobs import Job
from harness.promtool import promtool
from harness.sites import MAILED, TWO_NODES, Site, stock

pytestmark = pytest.mark.anywhere

SLURMDBD_CONF = "/etc/slurm/slurmdbd.conf"


def new_name() -> str:
    """Accounting also holds the jobs of every other test."""
    return f"waste-{secrets.token_hex(3)}"


def times(job: Job) -> tuple[int, int]:
    """Its start and its end, once accounting has all of it."""
    job.sacct()
    call = f"SLURM_TIME_FORMAT=%s sacct -nXP -o Start,End -j {job.id}"
    start, end = job.shell.run(call).stdout.split("|")
    return int(start), int(end)


def hours(job: Job) -> float:
    start, end = times(job)
    return (end - start) / 3600


def groups(cluster: Cluster, options: str, user: str = "user1") -> dict[str, Any]:
    answer = ask(cluster, f"highwater waste {options}", user)
    return {group["name"]: group for group in answer["groups"]}


@pytest.mark.concurrent
@pytest.mark.site(TWO_NODES)
def test_waste_agrees_with_a_sum_over_known_jobs(cluster: Cluster) -> None:
    name = new_name()
    known = {  # Each job, with its MiB requested and needed over all its nodes.
        "user1": [
            (cluster.sbatch("exec burn hold 40 sleep 2", f"-J {name} --mem=2000"), 2000, 40),
            (cluster.sbatch("exec burn hold 80", f"-J {name} --mem=50"), 50, 50),
        ],
        "user2": [
            (
                cluster.srun(f"-J {name} -N2 --mem=3000 burn hold 60 sleep 2", user="user2"),
                2 * 3000,
                2 * 60,
            )
        ],
    }
    sums = {user: [(hours(job), *sizes) for job, *sizes in jobs] for user, jobs in known.items()}
    found = groups(cluster, f"--name={name}")

    assert found.keys() == known.keys()
    for user, runs in sums.items():
        group, all_hours = found[user], sum(time for time, _, _ in runs)
        requested = sum(time * request for time, request, _ in runs)
        needed = sum(time * need for time, _, need in runs)
        assert group["jobs"] == len(runs)
        assert group["requested_gib_hours"] * 1024 == pytest.approx(requested)
        assert group["needed_gib_hours"] * 1024 / all_hours == about(needed / all_hours)
        assert (group["stock_jobs"], group["whole_node_jobs"]) == (0, 0)
    assert (found["user1"]["oom_jobs"], found["user2"]["oom_jobs"]) == (1, 0)

    option = found["user2"]["suggested_option"]
    assert int(option.removeprefix("--mem=").removesuffix("M")) < 120
    cluster.srun(f"-N2 {option} burn hold 60", user="user2")


@pytest.mark.concurrent
def test_a_job_counts_whole_in_the_period_in_which_it_ended(cluster: Cluster) -> None:
    name = new_name()
    job = cluster.sbatch("srun burn hold 70; sleep 3", f"-J {name} --mem=1024")
    start, end = times(job)
    second = f"$(date -d @{end} +%FT%T)"
    assert not groups(cluster, f"--name={name} --since=1970-01-01 --until={second}")
    group = groups(cluster, f"--name={name} --since={second}")["user1"]
    assert group["requested_gib_hours"] == pytest.approx((end - start) / 3600)
    need = group["needed_gib_hours"] / group["requested_gib_hours"] * 1024
    assert need == about(job.record()["need_bytes"] / MIB)


@pytest.mark.concurrent
def test_each_run_of_an_array_or_a_requeued_job_counts_once(cluster: Cluster) -> None:
    name = new_name()
    again = '[ -n "$SLURM_RESTART_COUNT" ] || exec burn hold 10 ready ready pause'
    requeued = cluster.sbatch(again, f"-J {name}-again")
    array = cluster.sbatch("true", f"-J {name}-array --array=1-3")
    held = cluster.sbatch("true", f"-J {name}-held --hold")
    cluster.run(f"scancel {held.id}")
    requeued.await_file("ready")
    cluster.run(f"scontrol requeue {requeued.id}")
    requeued.wait()
    release = f"scontrol update job={requeued.id} StartTime=now"
    poll(lambda: cluster.run(release, check=False).status == 0, "the job to be pending again")
    requeued.wait(run=1)

    def ended() -> bool:
        rows = cluster.run(f"sacct -nPD -o JobName,End -j {array.id},{requeued.id}").stdout
        # A run has no row at first, and then for some seconds one that lacks its name.
        return rows.count(name) == 5 and "Unknown" not in rows

    poll(ended, "accounting to hear of every end", pause=2)
    found = groups(cluster, f"--by=name '--name={name}-*'")
    assert {key: group["jobs"] for key, group in found.items()} == {
        f"{name}-again": 2,
        f"{name}-array": 3,
    }


def test_whole_nodes_filters_and_every_format(cluster: Cluster) -> None:
    name = f'=1+1,"<b>{new_name()}'
    stored = name.replace('"', "`")
    options = f"-J {shlex.quote(name)} --account=physics"
    work = "exec burn hold 10 sleep 1"
    for lines in ("#SBATCH --exclusive\n", "#SBATCH --mem=0\n", ""):
        cluster.sbatch(lines + work, options).sacct()
    chosen = f"--name={shlex.quote(name)}"

    physics = groups(cluster, f"{chosen} --by=account -A physics -r all -M test")["physics"]
    assert (physics["jobs"], physics["whole_node_jobs"]) == (3, 2)
    assert groups(cluster, f"{chosen} --by=partition --shared -M all")["all"]["jobs"] == 1
    for nothing in ("--user=user2", "--account=other", "--partition=other"):
        assert not groups(cluster, f"{chosen} {nothing}")

    def report(form: str) -> str:
        return cluster.run(f"highwater waste {chosen} --by=name --format={form}").stdout

    assert re.search(r"whole node +2 jobs", report("text"))
    assert [row["name"] for row in csv.DictReader(report("csv").splitlines())] == [f"'{stored}"]
    assert "<td>=1+1,`&#60;b&#62;" in report("html")
    on_a_terminal = cluster.run("TERM=xterm script -qec 'highwater waste >/dev/null' /dev/null")
    assert re.search(r"read ([\d,]+) of \1 jobs", on_a_terminal.stdout)
    assert "check the name" in refusal(cluster, "highwater waste --user=nobody-at-all")
    assert "before --until" in refusal(cluster, "highwater waste --since=1d --until=2d")


@contextlib.contextmanager
def slurmdbd_with(cluster: Cluster, lines: str) -> Iterator[None]:
    def restart(text: str) -> None:
        cluster.write(SLURMDBD_CONF, text, 0o600)
        cluster.run("systemctl restart slurmdbd")
        poll(lambda: cluster.run("sacct", check=False).status == 0, "slurmdbd to answer again")

    usual = cluster.read(SLURMDBD_CONF)
    try:
        restart(usual + lines)
        yield
    finally:
        restart(usual)


def test_slurmdbds_limits_on_range_and_privacy_hold(cluster: Cluster) -> None:
    name = new_name()
    cluster.run("sacctmgr -i add account lab; sacctmgr -i add user user1,user2 account=lab")
    try:
        for user in ("user1", "user2"):
            cluster.sbatch("exec burn hold 10 sleep 1", f"-J {name}", user=user).sacct()
        with slurmdbd_with(cluster, "PrivateData=jobs\nMaxQueryTimeRange=30\n"):
            assert "Too wide" in cluster.run("sacct -S now-1hour", user="user1", check=False).stderr
            assert groups(cluster, f"--name={name} --since=3h").keys() == {"user1"}
            assert groups(cluster, f"--name={name}", "root").keys() == {"user1", "user2"}
            assert "PrivateData" in cluster.run("highwater waste -S 1h", user="user2").stdout
    finally:
        cluster.run("sacctmgr -i delete user user1,user2; sacctmgr -i delete account lab")


@pytest.mark.site(stock("linux"))
def test_before_roll_out_it_says_what_rests_on_stock_figures(cluster: Cluster) -> None:
    name = new_name()
    job = cluster.sbatch(
        "exec burn hold 60 ready ready sleep 6 await done", f"-J {name} --mem=1024"
    )
    job.await_file("ready")
    job.await_sstat("batch", lambda row: row.mib("MaxRSS") >= 60)
    job.touch("done")
    expected = hours(job) * job.step().mib("MaxRSS") / 1024
    group = groups(cluster, f"--name={name}")["user1"]
    assert (group["stock_share"], group["needed_gib_hours"]) == (1, pytest.approx(expected))


WASTEFUL = Site(spank="report=wasteful wasteful_percent=60")


@pytest.mark.concurrent
@pytest.mark.site(WASTEFUL)
@pytest.mark.parametrize(
    ("script", "options", "reports"),
    [
        ("srun burn hold 20; srun burn hold 20", "--mem=1000", 1),
        ("exec burn hold 150", "--mem=330", 0),
        ("exec burn hold 10", "--mem=100", 0),
        ("burn hold 20; exit 1", "--mem=1000", 0),
        ("exec burn hold 80", "--mem=50", 1),
        ("exec burn hold 10", "--mem=100 --mem-report", 1),
        ("srun burn hold 20", "--mem=1000 --mem-report=no", 0),
        ("srun burn hold 20", "--mem=1000 --export=ALL,SLURM_HIGHWATER_REPORT=no", 0),
    ],
)
def test_only_a_wasteful_or_killed_job_hears(
    cluster: Cluster, script: str, options: str, reports: int
) -> None:
    output = cluster.sbatch(script, options).output()
    assert output.count(" needed ") == reports
    assert ("opt out" in output) == (reports == 1 and "--mem-report" not in options)


@pytest.mark.concurrent
@pytest.mark.site(WASTEFUL)
def test_an_srun_hears_of_waste_only_if_it_is_the_whole_job(cluster: Cluster) -> None:
    assert "next time" in cluster.srun("--mem=1000 burn hold 20").output()
    assert "highwater" not in cluster.salloc("srun burn hold 20", "--mem=1000").output()
    opted_out = "SLURM_HIGHWATER_REPORT=no srun -Q --export=NONE --mem=1000 /bin/true"
    assert cluster.run(opted_out, user="user1").stderr == ""


@pytest.mark.concurrent
@pytest.mark.site(MAILED)
@pytest.mark.parametrize(
    ("script", "options", "kind", "expected"),
    [
        ("srun burn hold 40", "", "Ended", r"COMPLETED.*\njob \d+ on n1 needed 4\dM(?s:.*)--mem="),
        ("exec burn hold 80", "--mem=50", "Failed", r"ran out of memory(?s:.*)at least --mem="),
        ("exec burn hold 20", "--array=1-3", "Ended", r"Array Summary.*\n3 runs needed"),
        ("true", "", "Began", r"Began, Queued time [\d:]+\n\Z"),
    ],
)
def test_the_end_mail_has_the_report(
    cluster: Cluster, script: str, options: str, kind: str, expected: str
) -> None:
    address = new_name()
    cluster.sbatch(script, f"--mail-type=ALL --mail-user={address} {options}")
    cluster.await_file(f"/scratch/{address}.{kind}")
    assert re.search(expected, cluster.read(f"/scratch/{address}.{kind}"))


@pytest.mark.concurrent
@pytest.mark.site(MAILED)
def test_the_mail_of_a_cancelled_job_waits_for_its_figures(cluster: Cluster) -> None:
    address = new_name()
    script = "trap '' TERM; exec burn hold 40 ready ready pause"
    job = cluster.sbatch(script, f"--mail-type=END --mail-user={address}")
    job.await_file("ready")
    cluster.run(f"scancel {job.id}")
    cluster.await_file(f"/scratch/{address}.Ended")
    assert re.search(r"needed at least 4\dM", cluster.read(f"/scratch/{address}.Ended"))


@pytest.mark.concurrent
def test_top_as_json_and_the_dashboard_have_a_running_job(cluster: Cluster) -> None:
    job = cluster.sbatch("exec burn hold 50 ready ready pause", "--mem=200 -J 'a b'")
    with running(cluster, job):
        job.await_checkpoint(lambda record: bool(record["need_bytes"]))
        listed = {each["job_id"]: each for each in ask(cluster, "highwater top")["jobs"]}[job.id]
        offered = set(re.findall(r"^\w+", cluster.run("highwater metrics").stdout, re.MULTILINE))
    assert listed["need_bytes"] / MIB == about(50)
    assert (listed["user"], listed["name"], listed["limit_bytes"]) == ("user1", "a b", 200 * MIB)

    dashboard = (SOURCE / "examples/grafana/dashboard.json").read_text()
    assert set(re.findall(r"highwater_\w+", dashboard)) <= offered
    queries = [
        each["expr"] for panel in json.loads(dashboard)["panels"] for each in panel["targets"]
    ]
    rules = [{"record": f"query{at}", "expr": query} for at, query in enumerate(queries)]
    as_rules = json.dumps({"groups": [{"name": "dashboard", "rules": rules}]})
    promtool("check", "rules", "/dev/stdin", stdin=as_rules)
