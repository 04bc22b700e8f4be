"""A job's whole story from a login node: the history on NFS, and what other users can do to it."""

import contextlib
import re
from collections.abc import Iterator
from xml.etree import ElementTree

import pytest

from harness.accounting import MIB
from harness.cases import about
from harness.cluster import NFS, Cluster
from harness.command import ask, refusal
from harness.host import poll
from harness.jobs import Job
from harness.sites import NODES, STATE

HISTORY = f"{NFS}/history"
ARCHIVE = "/var/tmp/archive"
USER1 = 2001

pytestmark = [
    pytest.mark.anywhere,
    pytest.mark.site(spank=f"dir={STATE}/%n history={HISTORY} archive={ARCHIVE} keep_history=30d"),
]


@contextlib.contextmanager
def shared_history(cluster: Cluster) -> Iterator[str]:
    """Yields the exported file system. On the nodes' side of it, root is nobody."""
    with cluster.nfs("root_squash") as exported:
        cluster.run(f"chmod 755 {exported}; install -d -m 1777 {exported}/history")
        yield exported


def await_history(cluster: Cluster, job: Job, nodes: int = 1, user: str = "user1") -> None:
    call = f"cat {HISTORY}/$UID*/*/*.jsonl | grep -c '\"job_id\":{job.id},'"
    job.sacct()
    poll(lambda: cluster.run(call, user=user, check=False).stdout == f"{nodes}\n", "the history")


def from_history(cluster: Cluster, job: Job, user: str = "user1") -> float:
    return float(ask(cluster, f"highwater show {job.id} --from=history", user)["need_bytes"]) / MIB


def words_of(svg: str) -> str:
    return " ".join(ElementTree.fromstring(svg).itertext())


def test_only_its_owner_sees_and_plots_a_job_that_the_nodes_have_forgotten(
    cluster: Cluster,
) -> None:
    script = (
        "srun burn hold 10\n"
        "srun -J solve sh -c 'exec burn name solver hold $((30 + 60 * SLURM_PROCID)) sleep 1'"
    )
    with shared_history(cluster):
        job = cluster.sbatch(script, "-N2 --mem=500 -J story")
        await_history(cluster, job, nodes=2)
        cluster.run(f"rm -r {STATE}/n[12]/jobs/*")

        text = cluster.run(f"highwater show {job.id}", user="user1").stdout
        shown = ask(cluster, f"highwater show {job.id}")
        picture = words_of(cluster.run(f"highwater plot {job.id} -o -", user="user1").stdout)
        assert re.match(rf"job {job.id} on n\[1-2\] needed 9\dM on n2, .* 500M requested", text)
        for told in (text, picture):
            assert re.search(r"burn name solver hold 90 sleep 1 .* in step 1 'solve', after", told)
        needs = {node["node"]: node["need_bytes"] / MIB for node in shown["nodes"]}
        assert needs == {"n1": about(30), "n2": about(90)}
        assert (shown["origin"], shown["job_name"]) == ("history", "story")

        accounted = ask(cluster, f"highwater show {job.id} --from=accounting")
        assert shown["suggested_option"] == accounted["suggested_option"]

        assert "solver" not in cluster.run(f"highwater show {job.id}", user="user2").stdout
        assert "another user's" in refusal(cluster, f"highwater plot {job.id} -o -", "user2")
        assert cluster.run(f"ls {HISTORY}/{USER1}", user="user2", check=False).status != 0

        # A person who is root may look. A script of root's gets what the owner cannot edit.
        assert "solver" in cluster.run(f"highwater show {job.id}").stdout
        assert ask(cluster, f"highwater show {job.id}", "root")["origin"] == "accounting"
        archived = ask(cluster, f"highwater show {job.id} --from={ARCHIVE}", "root")
        assert archived["nodes"] == shown["nodes"]
    assert not cluster.complaints()


@pytest.mark.parametrize(
    "take",
    [
        f"mkdir -m 777 {USER1}",
        f"mkdir -m 777 trap && ln -s trap {USER1}",
        f"mkfifo -m 666 {USER1}",
        f"touch {USER1} && mkdir -m 777 {USER1}.0",
    ],
)
def test_another_user_can_neither_take_a_name_nor_forge_a_record(
    cluster: Cluster, take: str
) -> None:
    with shared_history(cluster) as exported:
        cluster.run(take, user="user2", folder=HISTORY)
        job = cluster.sbatch("exec burn hold 40")
        poll(lambda: cluster.run(f"find {exported} -user user1 -size +0 -type f").stdout, "a file")
        job.sacct()

        forged = re.sub(r'("need_bytes":)\d+', r"\g<1>1", job.epilog_file("record.json"))
        plant = (
            f"mkdir -p {USER1}.1/$(date -u +%F) && cd {USER1}.1/* && cat >n1.jsonl; chmod -R 755 .."
        )
        cluster.run(plant, user="user2", folder=HISTORY, stdin=forged)
        assert from_history(cluster, job) == about(40)
        readable = cluster.run(
            f"grep -rl '\"need_bytes\":[1-9][0-9]' {HISTORY}", user="user2", check=False
        )
        assert readable.stdout == ""


def test_a_server_that_is_stalled_full_or_absent_holds_up_no_job_and_loses_no_record(
    cluster: Cluster,
) -> None:
    def ended(mib: int, user: str = "user1") -> Job:
        job = cluster.sbatch(f"exec burn hold {mib}", user=user)
        assert job.step()["State"] == "COMPLETED"
        return job

    before_mount = ended(20)
    with shared_history(cluster) as exported:
        await_history(cluster, ended(5))
        with cluster.frozen(exported):
            while_stalled = [ended(30), ended(40, "user2")]
        await_history(cluster, while_stalled[1], user="user2")

        cluster.fill(exported)
        while_full = ended(50)
        ended(5)
        assert "records wait in" in cluster.complaints()[-1]
        cluster.run(f"rm {exported}/filler; sync")
        await_history(cluster, ended(5))

        jobs = (before_mount, while_stalled[0], while_full)
        assert [from_history(cluster, job) for job in jobs] == [about(20), about(30), about(50)]
        assert from_history(cluster, while_stalled[1], "user2") == about(40)


def test_past_days_are_packed_and_expire_as_their_owner(cluster: Cluster) -> None:
    with shared_history(cluster) as exported:
        job = cluster.sbatch("srun burn hold 20", "-N2")
        await_history(cluster, job, nodes=len(NODES))
        backdate = "for age in 2 40; do cp -a $(date -u +%F) $(date -ud -${age}days +%F); done"
        cluster.run(f"cd {HISTORY}/{USER1} && {backdate}", user="user1")
        cluster.sbatch("true").wait()
        expected = cluster.run("date -ud -2days +%F.jsonl; date -u +%F").stdout
        folder = f"{exported}/history/{USER1}"
        poll(lambda: cluster.run(f"ls -A {folder}").stdout == expected, "the upkeep")
        assert cluster.run(f"find {folder} ! -user user1 -o -perm /077").stdout == ""
        assert cluster.run(f"cat {folder}/*.jsonl | wc -l").stdout == "2\n"


def test_a_killed_task_of_an_array_goes_by_its_name(cluster: Cluster) -> None:
    script = "exec burn name hog hold $((SLURM_ARRAY_TASK_ID == 3 ? 90 : 10))"
    with shared_history(cluster):
        array = cluster.sbatch(script, "--array=3-4%1 --mem=60")
        await_history(cluster, array)
        call = f"highwater show {array.id}_3 --from=history"
        text = cluster.run(call, user="user1").stdout
    assert text.startswith(f"job {array.id}_3 on n1 needed at least ")
    assert re.search(r"killed +'hog' \(pid \d+\) on n1 at the job's limit", text)
