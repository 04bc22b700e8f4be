"""GPU memory under Slurm, with terminals as the GRES and a stand-in for NVIDIA's library."""

import dataclasses
import json
import re

import pytest

from harness.accounting import MIB
from harness.cases import about
from harness.gpus import A100, GIB, HOLD
from harness.host import poll
from harness.sites import SLURM_CONF, Site

HISTORY = "/var/tmp/gpu-history"
LIBRARY = "/usr/lib/libnvidia-ml.so.1"
GPUS = Site(
    slurm={
        "GresTypes": "gpu",
        "AccountingStorageTRES": SLURM_CONF["AccountingStorageTRES"]
        + ",gres/gpu,gres/gpumem,gres/gpuutil",
    },
    spank=f"history={HISTORY}",
    node=f"{Site().node} Gres=gpu:4",
    files={"/etc/slurm/gres.conf": "Name=gpu File=/dev/tty[1-4]\n"},
)
pytestmark = [pytest.mark.site(GPUS), pytest.mark.guests("22.05-v1", "newer")]

# The step's watcher has started, however slow the guest is.
WATCHED = "until [ $(wc -l </run/gpus/loaded) -ge {} ]; do sleep 0.2; done; sleep 2"


@pytest.fixture(autouse=True)
def _driver(cluster):
    cluster.run(f"""install -d -m 1777 {HISTORY} /run/gpus /run/gpus/{{0..3}}
        install -m 666 /dev/null /run/gpus/loaded
        for card in /run/gpus/[0-3]; do echo {A100} >$card/card; done
        ln -sf /usr/local/lib/stand_in_nvml.so {LIBRARY}""")
    yield
    cluster.run(f"rm -rf /run/gpus {LIBRARY}")


def await_no_watcher(cluster):
    call = "pgrep -f 'highwater-helper [g]pus'"
    poll(lambda: cluster.run(call, check=False).status == 1, "the driver to be let go")


def test_a_spike_beside_a_neighbour_reaches_the_report_sacct_and_the_history(cluster):
    neighbour = cluster.sbatch(
        f"{HOLD} hold 0 20 30; burn ready there await done", "--gres=gpu:1", user="user2"
    )
    neighbour.await_file("there")
    work = f"{HOLD} hold 0 1 50; {WATCHED.format(2)}; hold 0 30 50; sleep 2; hold 0 1 50; sleep 1"
    job = cluster.sbatch(work, "--gres=gpu:1 --mem-report -c2 -t10")
    [card] = job.record()["gpus"]
    neighbour.touch("done")

    assert (card["index"], card["peak_bytes"], card["total_bytes"]) == (0, 30 * GIB, 80 * GIB)
    assert 25 <= card["utilization_percent"] <= 50
    assert re.search(r"held 30(\.0+)?G", job.output())
    assert job.step().mib("TRESUsageInMax", "gres/gpumem") == 30 * 1024
    assert job.record()["allocated_cpus"] == 2
    assert job.record()["time_limit_seconds"] == (600 if cluster.guest.release != "22.05" else None)

    kept = f"cat {HISTORY}/$UID*/*/*.jsonl | grep -q '\"job_id\":{job.id},'"
    poll(lambda: cluster.run(kept, user="user1", check=False).status == 0, "the history")
    for source in ("history", "accounting"):
        shown = cluster.run(f"highwater show {job.id} --from={source}", user="user1").stdout
        assert re.search(r"held 30(\.0+)?G", shown)

    assert [gpu["peak_bytes"] for gpu in neighbour.record()["gpus"]] == [20 * GIB]
    await_no_watcher(cluster)
    assert cluster.complaints() == []


def test_steps_on_one_card_add_up_and_an_unused_card_is_named(cluster):
    script = f"""{HOLD}
        export -f hold
        srun --overlap bash -c 'hold 0 6; burn ready one await done; true' &
        srun --overlap bash -c 'hold 0 5; burn ready two await done; true' &
        burn await one await two; {WATCHED.format(3)}; burn ready settled await done; wait"""
    job = cluster.sbatch(script, "--gres=gpu:2")
    job.await_file("settled")
    job.await_sstat("0", lambda row: row.mib("TRESUsageInMax", "gres/gpumem") >= 5 * 1024)
    job.touch("done")

    record = job.record()
    assert [(gpu["used"], gpu["peak_bytes"]) for gpu in record["gpus"]] == [
        (True, 11 * GIB),
        (False, 0),
    ]
    assert sorted(step["gpu_peak_bytes"] / GIB for step in record["steps"]) == [0, 5, 6]
    rows = job.sacct()
    assert {rows[step].mib("TRESUsageInMax", "gres/gpumem") for step in "01"} == {5120, 6144}


def test_a_driver_that_hangs_beyond_killing_does_not_hold_the_job(cluster):
    with cluster.small_filesystem() as folder:
        with cluster.frozen(folder):
            work = f"hold 0 4; {WATCHED.format(1)}; echo {folder}/file >/run/gpus/hang"
            job = cluster.sbatch(f"{HOLD} {work}; burn hold 200 sleep 5", "--gres=gpu:1")
            record = job.record()
            assert job.step()["State"] == "COMPLETED"
            state = cluster.run("ps -o stat= -p $(cat /run/gpus/loaded)").stdout
            assert state.startswith("D")
        await_no_watcher(cluster)

    assert record["need_bytes"] / MIB == about(200)
    assert [(gpu["peak_bytes"], gpu["stale"]) for gpu in record["gpus"]] == [(4 * GIB, True)]
    assert "the GPU driver stopped answering" in cluster.slurmd_log()


def test_a_job_without_a_gpu_never_loads_the_driver(cluster):
    forged = "--export=ALL,SLURM_JOB_GPUS=0,SLURM_STEP_GPUS=0"
    job = cluster.sbatch("srun sleep 2", forged)
    assert not job.record().get("gpus")
    assert cluster.read("/run/gpus/loaded") == ""


@pytest.mark.guests("newer")
def test_highwater_run_needs_no_plugin(cluster):
    script = f"{HOLD} export -f hold; highwater run -o r.json bash -c 'hold 0 7; sleep 6; true'"
    cluster.configure(dataclasses.replace(GPUS, spank=None))
    job = cluster.sbatch(script, "--gres=gpu:1")
    assert re.search(r"held 7(\.0+)?G", job.output())
    assert [gpu["peak_bytes"] for gpu in json.loads(job.read("r.json"))["gpus"]] == [7 * GIB]
