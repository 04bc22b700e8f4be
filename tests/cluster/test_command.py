"""The highwater command, on the jobs of a real cluster, as their owner, a stranger and root."""

import dataclasses
import functools
import json
import re
import shlex
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from harness.accounting import MIB, parse_size
from harness.cases import about
from harness.cluster import Cluster
from harness.command import ask, refusal, running, table
from harness.host import SOURCE, poll
from harness.jobs import Job
from harness.promtool import promtool
from harness.sites import STATE, TWO_NODES

MARKUP = '<b>$(touch x)"'
EPILOG = """mkdir /tmp/epilog.$$ && cd /tmp/epilog.$$
eval "$(highwater show --from=node --format=env)"
printf '%s\\n' "$HIGHWATER_NEED_BYTES" "$HIGHWATER_OOM_VICTIMS" "files:$(ls)"
"""
SITE = dataclasses.replace(TWO_NODES, epilog=EPILOG)
ON_A_LOGIN_NODE = "SLURMD_NODENAME=login "  # which has no state folder

pytestmark = [pytest.mark.guests("22.05-v2", "newer"), pytest.mark.site(SITE)]
as_owner_and_root = pytest.mark.parametrize("user", ["user1", "root"])


@dataclasses.dataclass
class Ended:
    single: Job
    two_nodes: Job
    array: Job
    het: Job


SUBMITTING = threading.Lock()


def _run_jobs(cluster: Cluster) -> Ended:
    jobs = Ended(
        single=cluster.sbatch(
            "srun burn hold 100 write f 60 sleep 1",
            f"--mem=1000 --mem-report=report.json -J {shlex.quote(MARKUP)}",
        ),
        two_nodes=cluster.sbatch(
            "srun burn rank 0 { hold 30 } rank 1 { hold 120 } sleep 1", "-N2 -n2 --mem=500 -J 'a|b'"
        ),
        array=cluster.sbatch(
            f"exec burn name {shlex.quote(MARKUP)} hold $SLURM_ARRAY_TASK_ID sleep 1",
            "--array=40,80,200 --mem=150 -J sweep",
        ),
        het=cluster.sbatch("srun --het-group=1 burn hold 70 sleep 1", "-w n2 : -w n1"),
    )
    ids = ",".join(str(job.id) for job in vars(jobs).values())
    jobs.two_nodes.wait("n2")

    def settled() -> bool:
        rows = cluster.run(f"squeue -h -j {ids}; sacct -nP -o End -j {ids}").stdout.split()
        return all(re.fullmatch(r"[\d-]+T[\d:]+", row) for row in rows)

    poll(settled, "accounting to hear of every end", pause=2)
    return jobs


@functools.cache
def _submitted(cluster: Cluster) -> Future[Ended]:
    return ThreadPoolExecutor(1).submit(_run_jobs, cluster)


def ended(cluster: Cluster) -> Ended:
    """The jobs run once on each guest, and all the tests look at them."""
    with SUBMITTING:
        return _submitted(cluster).result()


def on_terminal(cluster: Cluster, call: str, user: str = "user1") -> str:
    script = f"TERM=xterm script -qec {shlex.quote(call)} /dev/null"
    return cluster.run(script, user=user).stdout


def samples(text: str) -> dict[str, float]:
    promtool("check", "metrics", stdin=text)
    lines = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    assert all(name.startswith("highwater_") for name, _ in lines)
    return {name: float(value) for name, value in lines}


def check_top(cluster: Cluster, flat: Job, growing: Job) -> None:
    def settled() -> dict[str, dict[str, str]] | None:
        rows = table(cluster.run("highwater top"))
        flat_row, growing_row = rows[str(flat.id)], rows[str(growing.id)]
        known = flat_row["PEAK"] != "-" != growing_row["PEAK"]
        return rows if known and flat_row["TREND"] == "flat" else None

    rows = poll(settled, "the first job's trend to flatten")
    row = rows[str(flat.id)]
    assert parse_size(row["NEED"]) / MIB == about(100)
    assert parse_size(row["CACHE"]) / MIB >= 50
    assert (row["USER"], row["LIMIT"], row["FULL-IN"]) == ("user1", "200M", "-")
    assert row["NAME"] == MARKUP + "|"
    assert re.fullmatch(r"\+\d+M/min", rows[str(growing.id)]["TREND"])
    assert re.fullmatch(r"\d+m\d+s", rows[str(growing.id)]["FULL-IN"])
    assert list(table(cluster.run("highwater top", user="user2"))) == [str(growing.id)]

    # The terminal is held open until the screen has been drawn twice.
    log = f"{cluster.new_folder()}/screen"
    cluster.run(
        f"""{{ until [ "$(grep -cs FULL-IN {log})" -ge 2 ]; do sleep 0.3; done; printf q; }} |
        TERM=xterm script -qfec 'highwater top' {log}""",
        user="user1",
        timeout=60,
    )
    assert f"\n{flat.id} " in cluster.read(log).replace("\033[K\r", "")
    assert "\033[?1049l" in cluster.read(log)


def check_metrics(cluster: Cluster, flat: Job) -> None:
    labels = f'{{job_id="{flat.id}",user="user1"}}'
    for user, jobs in (("root", 2), ("user1", 1)):
        values = samples(cluster.run("highwater metrics", user=user).stdout)
        assert values["highwater_jobs"] == jobs
        assert values[f"highwater_job_need_bytes{labels}"] / MIB == about(100)
        assert values[f"highwater_job_limit_bytes{labels}"] == 200 * MIB
    bounded = samples(cluster.run("highwater metrics --max-jobs=1").stdout)
    assert {name.partition("_bytes")[2] for name in bounded if "job_need" in name} == {labels}
    assert bounded["highwater_jobs_omitted"] == 1


def check_show_while_running(cluster: Cluster, flat: Job) -> None:
    here = ask(cluster, f"highwater show {flat.id}")
    assert (here["origin"], here["running"]) == ("node", True)
    assert here["need_bytes"] / MIB == about(100)
    assert "so far" in cluster.run(f"highwater plot {flat.id} -o -", user="user1").stdout

    call = f"{ON_A_LOGIN_NODE} highwater show {flat.id}"
    poll(lambda: cluster.run(call, check=False).status == 0, "accounting to hear of the job")
    afar = ask(cluster, call)
    assert (afar["origin"], afar["running"]) == ("accounting", True)
    assert afar["need_bytes"] / MIB == about(100)
    assert ask(cluster, call, "user2")["need_bytes"] is None


@pytest.mark.concurrent
@pytest.mark.anywhere
def test_running_jobs_are_seen_live_even_if_one_is_stuck(cluster: Cluster) -> None:
    with cluster.small_filesystem() as small:
        flat = cluster.sbatch(
            f"exec burn hold 100 write f 50 sparse {small}/f 1 map {small}/f ready ready "
            f"await frozen jam {small}/f pause",
            f"--mem=200 -J {shlex.quote(MARKUP + '|')}",
        )
        growing = cluster.sbatch("exec burn ready ready ramp 300 300", "--mem=900", user="user2")
        with running(cluster, flat, growing):
            ended(cluster)  # Then these two are alone on the node.
            check_top(cluster, flat, growing)
            check_metrics(cluster, flat)
            check_show_while_running(cluster, flat)

            pid = cluster.run("pgrep -u user1 -x burn").stdout.strip()
            with cluster.frozen(small):
                flat.touch("frozen")
                probe = f"timeout -s KILL 2 cat /proc/{pid}/smaps_rollup"
                poll(lambda: cluster.run(probe, check=False).status, "the job to block its readers")
                assert str(flat.id) in table(cluster.run("highwater top", timeout=60))
                assert f'"{flat.id}"' in cluster.run("highwater metrics", timeout=60).stdout


@pytest.mark.concurrent
@as_owner_and_root
def test_show_gives_the_same_need_from_each_source_and_names_it(
    cluster: Cluster, user: str
) -> None:
    job = ended(cluster).single
    record = job.record()
    for call, origin, words in (
        (f"highwater show {job.id}", "node", f"this node's record, {STATE}/n1/jobs/{job.id}/"),
        (f"highwater show {job.folder}/report.json", "file", "the file /scratch/"),
        (f"{ON_A_LOGIN_NODE} highwater show {job.id}", "accounting", "Slurm's accounting"),
    ):
        shown = ask(cluster, call, user)
        assert shown["origin"] == origin
        assert set(shown) >= set(record)
        assert shown["need_bytes"] / MIB == about(record["need_bytes"] / MIB)
        assert 110 < shown["suggested_mem_mib"] < 200
        text = cluster.run(call, user=user).stdout
        assert words in text
        assert f"--mem={shown['suggested_mem_mib']}M" in text
        assert "stock" not in text


@pytest.mark.concurrent
@pytest.mark.parametrize("source", ["node", "accounting"])
def test_show_takes_ids_as_sacct_prints_them(cluster: Cluster, source: str) -> None:
    jobs = ended(cluster)
    for name, need in (
        (f"{jobs.single.id}.0", 100),
        (f"{jobs.array.id}_80", 80),
        (f"{jobs.array.id}_40.batch", 40),
        (f"{jobs.het.id}+1.0", 70),
    ):
        shown = ask(cluster, f"highwater show {name} --from={source}")
        assert shown["need_bytes"] / MIB == about(need), name
    by_default = ask(cluster, f"SLURM_JOB_ID={jobs.single.id} highwater show --from={source}")
    assert by_default["job_id"] == jobs.single.id


@pytest.mark.concurrent
@as_owner_and_root
def test_a_job_on_two_nodes_is_advised_for_the_fuller(cluster: Cluster, user: str) -> None:
    job = ended(cluster).two_nodes
    shown = ask(cluster, f"{ON_A_LOGIN_NODE} highwater show {job.id}", user)
    assert (shown["node"], shown["node_list"], shown["job_name"]) == ("n2", "n[1-2]", "a|b")
    assert shown["need_bytes"] / MIB == about(120)
    assert shown["requested_bytes"] == 500 * MIB
    assert (shown["gatherer"], shown["need_is_upper_bound"]) == ("highwater", False)

    on_first_node = cluster.run(f"SLURMD_NODENAME=n1 highwater show {job.id}", user=user).stdout
    assert "on n1 (1 of 2 nodes)" in on_first_node
    assert re.findall(r"--mem=(\d+)M", on_first_node) == [str(shown["suggested_mem_mib"])]


@pytest.mark.concurrent
def test_a_root_epilog_can_eval_any_name(cluster: Cluster) -> None:
    jobs = ended(cluster)
    for job, victim in ((jobs.single, ""), (jobs.array, MARKUP)):  # the last task has the id
        need = str(job.record()["need_bytes"])
        assert job.epilog_output().splitlines() == [need, victim, "files:"]


@pytest.mark.concurrent
@as_owner_and_root
def test_plot_draws_a_job_and_its_kill(cluster: Cluster, user: str) -> None:
    jobs = ended(cluster)
    folder = cluster.new_folder(user)

    def labels(target: object) -> list[str]:
        cluster.run(f"highwater plot {target} -o plot.svg", user=user, folder=folder)
        picture = ElementTree.fromstring(cluster.read(f"{folder}/plot.svg"))
        assert picture.findall("{*}polygon")
        return [text.text or "" for text in picture.findall("{*}text")]

    for target in (jobs.single.id, f"{jobs.single.folder}/report.json"):
        drawn = labels(target)
        assert {"anonymous", "cache (not needed)", "batch", "0"} <= set(drawn)
        assert f"peak {jobs.single.record()['need_bytes'] / MIB:.0f}M" in drawn
    assert {f"1 OOM kill: {MARKUP}", "limit 150M"} <= set(labels(f"{jobs.array.id}_200"))
    assert any("on n1 (1 of 2 nodes)" in label for label in labels(jobs.two_nodes.id))


@pytest.mark.concurrent
@as_owner_and_root
def test_advise_covers_an_array_and_names_its_killed_task(cluster: Cluster, user: str) -> None:
    array = ended(cluster).array.id
    advice = ask(cluster, f"highwater advise {array}", user)
    assert (advice["runs"], advice["oom_jobs"]) == (3, [f"{array}_200"])
    assert advice["need_min_bytes"] / MIB == about(40)
    assert advice["need_median_bytes"] / MIB == about(80)
    assert advice["suggested_mem_mib"] > 150
    text = cluster.run(f"highwater advise {array}", user=user).stdout
    assert f"at least --mem={advice['suggested_mem_mib']}M" in text


@pytest.mark.concurrent
def test_advise_counts_what_would_be_freed_on_every_node(cluster: Cluster) -> None:
    jobs = ended(cluster)
    ids = f"{jobs.single.id},{jobs.two_nodes.id}"
    advice = ask(cluster, f"highwater advise {jobs.single.id} {jobs.two_nodes.id}")
    assert advice["need_max_bytes"] / MIB == about(120)
    single, double = map(int, cluster.run(f"sacct -nX -o ElapsedRaw -j {ids}").stdout.split())
    mem = advice["suggested_mem_mib"]
    mib_seconds = (1000 - mem) * single + (500 - mem) * 2 * double
    assert advice["freed_gib_hours"] == pytest.approx(mib_seconds / 1024 / 3600)


@pytest.mark.concurrent
def test_advise_chooses_runs_by_name_user_and_date(cluster: Cluster) -> None:
    start = cluster.run(f"sacct -nX -o Submit -j {ended(cluster).single.id}").stdout.strip()
    for name, runs in (("sweep", 3), ("a|b", 1), (MARKUP, 1)):
        call = f"highwater advise --name={shlex.quote(name)} --since={start}"
        assert ask(cluster, call)["runs"] == runs
    assert (
        ask(cluster, "highwater advise --name=sweep --user=user1 --since=1h", "root")["runs"] >= 3
    )
    assert "no run matches" in refusal(cluster, "highwater advise --name=sweep", "user2")


@pytest.mark.concurrent
def test_each_mistake_gets_one_sentence(cluster: Cluster) -> None:
    job = ended(cluster).single
    folder = cluster.new_folder()
    cluster.write(f"{folder}/cut", job.read("report.json")[:200])
    cluster.write(f"{folder}/newer", json.dumps({**job.record(), "format": 2}))
    for call, words in (
        ("show 999999", "no job 999999"),
        ("advise 999999", "no job 999999"),
        ("plot 999999 -o -", "--mem-report=FILE"),
        (f"show {job.id}.7", "no step 7"),
        ("show", "SLURM_JOB_ID"),
        ("show 1 --format=xml", "text, json, env"),
        (f"show {folder}/cut", "not valid JSON"),
        (f"plot {folder}/newer -o -", "upgrade"),
        ("advise --user=nobody-at-all", "--user"),
        ("advise --since=soon", "--since"),
        ("metrics -o /etc/highwater.prom", "Permission denied"),
        ("frobnicate", "--help"),
    ):
        assert words in refusal(cluster, f"highwater {call}")
    for call in (f"show {job.id} --from=node", f"plot {job.id} -o -"):
        assert "no permission" in refusal(cluster, f"highwater {call}", "user2")
    assert ask(cluster, f"highwater show {job.id}", "user2")["origin"] == "accounting"


@pytest.mark.concurrent
def test_colour_needs_a_terminal_and_blocks_need_utf8(cluster: Cluster) -> None:
    call = f"highwater show {ended(cluster).single.id}"
    assert "\033[" in on_terminal(cluster, call)
    assert "\033" not in on_terminal(cluster, f"NO_COLOR=1 {call}")
    piped = cluster.run(f"LC_ALL=C.UTF-8 {call}").stdout
    assert "█" in piped
    assert "\033" not in piped
    assert cluster.run(f"LC_ALL=C {call}").stdout.isascii()


@pytest.mark.concurrent
@pytest.mark.anywhere
def test_help_the_manual_and_completion_agree(cluster: Cluster) -> None:
    def complete(line: str) -> list[str]:
        script = f""". /usr/share/bash-completion/bash_completion
            . /usr/share/bash-completion/completions/highwater
            COMP_LINE='{line}' COMP_POINT={len(line)} COMP_WORDS=({line.replace("=", " = ")})
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)) COMP_WORDBREAKS=' ='
            _highwater highwater; echo "${{COMPREPLY[@]}}" """
        return cluster.run(script, user="user1").stdout.split()

    assert re.fullmatch(r"highwater \d+\.\d+\.\d+\n", cluster.run("highwater --version").stdout)
    assert complete("highwater sh") == ["show"]
    assert complete("highwater show --fr") == ["--from"]
    assert complete("highwater show --format=e") == ["env"]
    manual = cluster.run("LC_ALL=C MANWIDTH=400 man highwater").stdout
    for command in ("show", "top", "plot", "advise", "metrics"):
        usage, examples = cluster.run(f"highwater {command} --help").stdout.split("Examples:")
        assert f"highwater {command}" in examples
        assert not [option for option in re.findall(r"--[a-z-]+", usage) if option not in manual]


@pytest.mark.anywhere
def test_the_example_timer_feeds_the_example_alerts(cluster: Cluster) -> None:
    assert cluster.sbatch("exec burn hold 100", "--mem=30").record()["oom_kills"] > 0
    cluster.cancel_all()
    examples = SOURCE / "examples/prometheus"
    for unit in examples.glob("highwater-metrics.*"):
        cluster.write(f"/run/systemd/system/{unit.name}", unit.read_text())
    file = "/var/lib/prometheus/node-exporter/highwater.prom"
    cluster.run(
        f"rm -f {file}; mkdir -p $(dirname {file}); systemctl start highwater-metrics.timer"
    )
    try:
        cluster.await_file(file)
    finally:
        cluster.run("systemctl stop highwater-metrics.timer")
    values = samples(cluster.run(f"cat {file}", user="user2").stdout)
    assert values["highwater_jobs"] == 0
    assert values["highwater_recently_killed_jobs"] >= 1

    promtool("check", "rules", examples / "alerts.yml")
    used = set(re.findall(r"highwater_\w+", (examples / "alerts.yml").read_text()))
    assert used - set(values) == {"highwater_job_need_bytes", "highwater_job_limit_bytes"}


@pytest.mark.anywhere
def test_slurmdbd_slow_or_down_gets_one_sentence(cluster: Cluster) -> None:
    job = ended(cluster).single
    calls = (f"{ON_A_LOGIN_NODE} highwater show {job.id}", f"highwater advise {job.id}")
    try:
        cluster.run("systemctl kill --signal=STOP slurmdbd")
        for call in calls:
            assert "did not answer within 1s" in refusal(cluster, f"{call} --timeout=1s")
        cluster.run("systemctl kill --signal=CONT slurmdbd; systemctl stop slurmdbd")
        for call in calls:
            assert "slurmdbd is up" in refusal(cluster, call)
        assert ask(cluster, f"highwater show {job.id}")["origin"] == "node"
    finally:
        cluster.run("systemctl kill --signal=CONT slurmdbd; systemctl start slurmdbd")
        poll(lambda: cluster.run(calls[1], check=False).status == 0, "slurmdbd to answer again")
