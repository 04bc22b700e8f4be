"""A job is only itself: it takes neither options nor ids from the job that submitted it."""

import json

import pytest

from harness.accounting import MIB
from harness.cases import about
from harness.cluster import Cluster
from harness.jobs import Job
from harness.sites import TWO_NODES

pytestmark = [pytest.mark.concurrent, pytest.mark.anywhere]

# Past 20% of 100M for long enough to be warned, were anyone watching.
CHILD = "-w n1 --mem=100"
WORK = "burn hold 30 sleep 1 say survived"
SBATCH = f"sbatch --parsable {CHILD} -o child.out --wrap 'srun {WORK}' >child.id"
SRUN = (
    f"env -u SLURM_JOB_ID -u SLURM_JOBID srun --quiet {CHILD} "
    f"bash -c 'echo $SLURM_JOB_ID >child.id; exec {WORK}' >child.out 2>&1"
)
SALLOC = f"salloc --quiet {CHILD} bash -c 'echo $SLURM_JOB_ID >child.id; srun {WORK}' &>child.out"
OPTIONS = "--mem=2000 --mem-warn=20:TERM --mem-report=report-%j.json"


def child_of(parent: Job, cluster: Cluster) -> Job:
    parent.wait()
    child = Job(cluster, int(parent.read("child.id")), parent.folder)
    child.wait()
    return child


@pytest.mark.parametrize(
    ("parent", "submit"),
    [
        pytest.param("salloc", SBATCH, id="salloc-sbatch"),
        pytest.param("salloc", SRUN, id="salloc-srun"),
        pytest.param("salloc", SALLOC, id="salloc-salloc"),
        pytest.param("step", SBATCH, id="salloc-srun-sbatch"),
        pytest.param("sbatch", SBATCH, id="sbatch-sbatch"),
    ],
)
def test_options_stay_with_their_job(cluster: Cluster, parent: str, submit: str) -> None:
    if parent == "step":
        submit = f"cat >submit <<'END'\n{submit}\nEND\nsrun bash submit"
    job = (cluster.sbatch if parent == "sbatch" else cluster.salloc)(submit, OPTIONS)
    child = child_of(job, cluster)
    assert child.read("child.out") == "survived\n"
    assert not cluster.exists(f"{job.folder}/report-{child.id}.json")


def test_a_step_in_another_job_does_not_take_sallocs_options(cluster: Cluster) -> None:
    other = cluster.sbatch("exec burn ready up await go", "--mem=100")
    other.await_file("up")
    job = cluster.salloc(f"srun --jobid={other.id} --overlap --mem=100 {WORK}", OPTIONS)
    other.touch("go")
    assert job.output() == "survived\n"


def test_a_job_submitted_by_an_array_task_is_no_array_task(cluster: Cluster) -> None:
    array = cluster.sbatch(
        f"export SLURM_RESTART_COUNT=1; sbatch --parsable {CHILD} -o child.out >child.id "
        "--wrap 'echo $SLURM_RESTART_COUNT; srun --mem-report=%A_%a.json true'",
        "--array=7",
    )
    child = child_of(array, cluster)
    assert array.record()["array_task_id"] == 7
    for record in (child.record(), json.loads(child.read(f"{child.id}_4294967294.json"))):
        assert (record["array_job_id"], record["array_task_id"]) == (None, None)
        assert record["restart_count"] == 0
    assert child.read("child.out") == "1\n", "the job's own environment is left as it was"


@pytest.mark.site(TWO_NODES)
class TestTwoNodes:
    def test_an_array_task_is_found_by_its_name_and_no_other_job_is(self, cluster: Cluster) -> None:
        array = cluster.sbatch("srun true", "-N2 --array=2")
        assert array.record("n2")["array_task_id"] == 2
        other = cluster.salloc(
            f"export SLURM_ARRAY_JOB_ID={array.id} SLURM_ARRAY_TASK_ID=3; srun true\n"
            f"SLURM_HIGHWATER_JOB=$SLURM_JOB_ID,0,{array.id},4 srun true",
            user="user2",
        )
        assert other.record()["array_task_id"] != 3
        array.sacct()

        def shown(node: str, task: int) -> int | None:
            call = f"SLURMD_NODENAME={node} highwater show {array.id}_{task} --from=node"
            output = cluster.run(f"{call} --format=json", check=False).stdout
            return json.loads(output)["job_id"] if output else None

        assert [shown("n1", 2), shown("n2", 2)] == [array.id, array.id]
        assert [shown("n1", 3), shown("n1", 4)] == [None, None]

    @pytest.mark.parametrize("export", ["--export=NONE", "--export-file=/scratch/exported"])
    def test_options_reach_every_node_whatever_is_exported(
        self, cluster: Cluster, export: str
    ) -> None:
        cluster.write("/scratch/exported", "PATH=/usr/bin\0")
        job = cluster.sbatch(
            "/usr/bin/srun -N1 -w n2 /usr/bin/timeout 60 "
            "/usr/local/bin/burn block USR1 hold 60 catch USR1",
            f"-N2 --mem=200 --mem-warn=25:USR1 --mem-report {export}",
        )
        assert f"warning: step {job.id}.0 on n2" in job.output()
        assert "caught USR1" in job.output()
        assert job.output().count(" needed ") == 1


class TestReportValues:
    @pytest.mark.parametrize("launcher", ["sbatch", "srun"])
    def test_text_and_file_together(self, cluster: Cluster, launcher: str) -> None:
        options = "-J solve --mem-report --mem-report=%x-%u.json"
        if launcher == "sbatch":
            job = cluster.sbatch("exec burn hold 30", options)
        else:
            job = cluster.srun(f"{options} burn hold 30")
        assert job.output().count(" needed ") == 1
        assert json.loads(job.read("solve-user1.json"))["job_id"] == job.id

    def test_no_takes_back_the_scripts_and_sallocs(self, cluster: Cluster) -> None:
        for job in (
            cluster.sbatch("#SBATCH --mem-report\nsrun true", "--mem-report=no"),
            cluster.salloc("srun --mem-report=no true", "--mem-report"),
        ):
            assert job.output() == ""
            assert not cluster.exists(f"{job.folder}/no")

    def test_the_standard_streams(self, cluster: Cluster) -> None:
        batch = cluster.sbatch("exec burn say first hold 30", "--mem-report=/dev/stdout")
        first, record = batch.output().splitlines()
        assert (first, json.loads(record)["need_bytes"] / MIB) == ("first", about(30))
        for stream, other in (("stdout", "stderr"), ("stderr", "stdout")):
            job = cluster.srun(f"-n2 --mem-report=/dev/{stream} true")
            assert json.loads(getattr(job.result, stream))["job_id"] == job.id
            assert getattr(job.result, other) == ""
