"""cgroups, leak and doctor, on a sound node and on one that is broken on purpose."""

import dataclasses
import json
import time
from typing import Any

import pytest

from harness.cases import about
from harness.cluster import Cluster
from harness.host import SOURCE, poll
from harness.sites import NODES, TWO_NODES, Site

KIB = 1024
MIB = 1024 * KIB
LOSSES = "/run/leaky-losses"

# One site serves every test. Only n1's slurmd leaks, so n2's is the run without that plugin.
# Only user2's jobs pay for a check in the Epilog.
SITE = dataclasses.replace(
    TWO_NODES,
    spank=f"{TWO_NODES.spank} heapwatch=1",
    plugstack=f"optional /usr/local/lib/leaky_spank.so n1 {LOSSES}",
    epilog='[ "$SLURM_JOB_USER" = user1 ] || highwater cgroups --epilog --format=json',
)
PRIVATE_TMP = Site(
    slurm={"PrologFlags": "contain", "JobContainerType": "job_container/tmpfs"},
    files={"/etc/slurm/job_container.conf": "AutoBasePath=yes\nBasePath=/var/tmp/%n\n"},
)
pytestmark = pytest.mark.site(SITE)
on_v1_and_v2 = pytest.mark.guests("22.05-v1", "22.05-v2")


def ask(cluster: Cluster, arguments: str, status: int, before: str = "") -> Any:
    result = cluster.run(f"{before} highwater {arguments} --format=json", check=False)
    assert result.status == status, result.stdout + result.stderr
    return json.loads(result.stdout)


def plant(cluster: Cluster, job: int, age: str | None = "1 second ago") -> list[str]:
    """Empty cgroups on n1, where sites have found them piling up. Slurm's own have no age."""
    if cluster.guest.cgroup == "v1":
        roots = ["/sys/fs/cgroup/cpuset", "/sys/fs/cgroup/devices"]
        folders = [f"{root}/slurm_n1/uid_2002/job_{job}" for root in roots]
    else:
        roots = ["/sys/fs/cgroup/system.slice/n1_slurmstepd.scope"]
        folders = [f"{roots[0]}/job_{job}"]
    locks = " ".join(f"flock {root}" for root in roots)  # as slurmstepd takes them
    both = " ".join(f"{folder} {folder}/step_extern" for folder in folders)
    dated = f" && touch -d '{age}' {both}" if age else ""
    cluster.run(f'{locks} sh -c "mkdir -p {both}{dated}"')
    return folders


@pytest.fixture
def tidy(cluster: Cluster) -> None:
    """Other scenarios kill slurmstepd too, and leave their cgroups behind."""
    cluster.cancel_all()
    survivors = "highwater cgroups --format=json | jq '.leftovers[].processes[].pid'"
    clean = "highwater cgroups --clean --grace 0"
    script = f"{clean} || {{ {survivors} | xargs -r kill -KILL; false; }}"
    poll(lambda: cluster.run(script, check=False).status == 0, "old leftovers to go")


def await_heap_readings(cluster: Cluster, *slurmds: int) -> None:
    """Until heapwatch has taken another reading in each of them."""

    def written() -> set[str]:
        folders = " ".join(f"/proc/{pid}/fd" for pid in slurmds)
        call = f"stat -Lc '%n %y' $(find {folders} -lname '*highwater-heap*')"
        return set(cluster.run(call).stdout.splitlines())

    before = written()
    assert len(before) == len(slurmds)
    poll(lambda: not written() & before, "heapwatch's next reading")


def failures(report: Any) -> dict[str, str]:
    failed = [check for check in report["checks"] if check["result"] == "failed"]
    return {check["name"]: f"{check['finding']} {check['fix']}" for check in failed}


@pytest.mark.usefixtures("tidy")
def test_old_leftovers_go_and_young_ones_stay(cluster: Cluster) -> None:
    old, young = plant(cluster, 900001, "5 minutes ago"), plant(cluster, 900002)
    found = ask(cluster, "cgroups", 1)
    first = found["leftovers"][0]
    assert (found["stale"], first["job_id"], first["node"]) == (2, 900001, "n1")
    assert sorted(first["folders"]) == old
    assert 300 <= first["age_seconds"] < 360
    assert "\nhighwater_stale_cgroup_jobs 2\n" in cluster.run("highwater metrics").stdout

    assert ask(cluster, "cgroups --clean", 1)["removed"] == 1
    assert not any(map(cluster.exists, old))
    assert all(map(cluster.exists, young))
    assert ask(cluster, "cgroups --clean --grace 0", 0)["removed"] == 1
    assert ask(cluster, "cgroups", 0)["leftovers"] == []


@pytest.mark.usefixtures("tidy")
def test_one_call_cleans_a_cgroup_whose_age_the_kernel_has_forgotten(cluster: Cluster) -> None:
    folders = plant(cluster, 900003, age=None)
    forget = "echo 2 >/proc/sys/vm/drop_caches;"
    (left,) = ask(cluster, "cgroups", 1, forget)["leftovers"]
    assert not left["age_is_exact"]
    assert ask(cluster, "cgroups --clean --grace 1h", 1)["removed"] == 0

    (left,) = ask(cluster, "cgroups --clean --grace 3", 0, forget)["leftovers"]
    assert (left["state"], left["age_seconds"] >= 3) == ("removed", True)
    assert not any(map(cluster.exists, folders))


@pytest.mark.usefixtures("tidy")
def test_a_cgroup_namespace_gives_no_false_all_clear(cluster: Cluster) -> None:
    plant(cluster, 900004)
    assert ask(cluster, "cgroups", 1, "unshare --cgroup")["stale"] == 1

    # As in a container that a job starts: the mount shows only the container's own cgroup.
    kind = "cgroup -o memory" if cluster.guest.cgroup == "v1" else "cgroup2"
    script = f"""umount -Rl /sys/fs/cgroup && mount -t {kind} none /sys/fs/cgroup
        highwater metrics; highwater cgroups"""
    job = "systemd-run --quiet --scope -p MemoryAccounting=yes unshare --cgroup --mount sh"
    result = cluster.run(job, stdin=script, check=False)
    assert result.status == 2
    assert "do not include Slurm's" in result.stderr
    assert "highwater_build_info" in result.stdout
    assert "stale_cgroup" not in result.stdout
    assert ask(cluster, "cgroups --clean --grace 0", 0)["removed"] == 1


# As Kubernetes starts it: slurmd is PID 1, in a cgroup below the pod's.
POD = """set -e
pod=/sys/fs/cgroup/system.slice/pod.service
mkdir $pod/pause $pod/slurmd
echo $$ >$pod/pause/cgroup.procs
echo +cpuset +cpu +memory +pids >$pod/cgroup.subtree_control
exec env -u INVOCATION_ID SLURM_CONF=/run/pod/slurm.conf unshare --pid --fork --mount-proc \\
    sh -c "echo 1 >$pod/slurmd/cgroup.procs; exec {slurmd}"
"""
SLURMD = "slurmd -D -N n2"
REMOUNT = "umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup"


@pytest.mark.usefixtures("tidy")
@pytest.mark.guests("newer")
@pytest.mark.parametrize(
    "slurmd",
    [
        pytest.param(SLURMD, id="host-cgroups"),
        pytest.param(f"unshare --cgroup sh -c '{REMOUNT}; exec {SLURMD}'", id="private-cgroups"),
    ],
)
def test_a_slurmd_in_a_pod_has_its_jobs_and_leftovers_found(cluster: Cluster, slurmd: str) -> None:
    cluster.run("systemctl stop slurmd@n2; rm -rf /run/pod; cp -r /etc/slurm /run/pod")
    cluster.run("echo IgnoreSystemd=yes >>/run/pod/cgroup.conf")
    cluster.write("/run/pod/start", POD.format(slurmd=slurmd))
    starts = cluster.slurmd_log("n2").count("slurmd started on")
    cluster.run("systemd-run --quiet --collect --unit=pod -p Delegate=yes sh /run/pod/start")
    try:
        poll(lambda: cluster.slurmd_log("n2").count("slurmd started on") > starts, "the pod")
        pid = cluster.run("pgrep -P $(systemctl show -P MainPID pod)").stdout.strip()
        inside = f"SLURMD_NODENAME=n2 nsenter --target {pid} --pid --mount --cgroup"
        job = cluster.sbatch("burn hold 50 ready held await release", "-w n2 --mem=200")
        job.await_file("held")
        name = cluster.name_in_cgroups(job)
        scope = f"$(find /sys/fs/cgroup '(' -name {name} -o -name job_{name} ')' -printf %h)"
        cluster.run(f"mkdir {scope}/job_900005")

        # Without the records, only its cgroup shows the job.
        table = cluster.run(f"{inside} highwater top --dir /nowhere").stdout
        assert [line.split()[0] for line in table.splitlines()[1:]] == [name]
        found = ask(cluster, "cgroups --clean --grace 0", 0, inside)
        assert (found["live_jobs"], found["removed"]) == (1, 1)
        job.touch("release")
        record = job.record("n2")
        assert (record["source"], record["need_bytes"] / MIB) == ("cgroup-v2", about(50))
    finally:
        cluster.cancel_all()
        cluster.run("systemctl stop pod; systemctl start slurmd@n2")


@pytest.mark.site(PRIVATE_TMP)
def test_a_job_with_its_own_mounts_is_seen_from_inside_and_outside(cluster: Cluster) -> None:
    own = "${SLURM_JOB_SLUID:-$SLURM_JOB_ID}"
    look = f"highwater top --dir /nowhere; highwater cgroups --job {own} --format=json >seen"
    job = cluster.sbatch(f"{look}; burn ready looked await release")
    job.await_file("looked")
    assert json.loads(job.read("seen"))["live_jobs"] == 1
    name = cluster.name_in_cgroups(job)
    assert ask(cluster, f"cgroups --job {name}", 0)["live_jobs"] == 1
    assert f"\n{job.id} " in cluster.run("highwater top").stdout
    job.touch("release")
    assert f"\n{name} " in job.output()


@pytest.mark.anywhere
def test_settings_are_found_under_another_prefix_or_their_absence_is_told(cluster: Cluster) -> None:
    # All this happens in a mount namespace, so the daemons see none of it.
    script = """set -e
        mount -t tmpfs none /opt; mkdir -p /opt/slurm/etc /opt/slurm/bin /opt/state/jobs/7
        cp /etc/slurm/slurm.conf /opt/slurm/etc; cp /usr/bin/scontrol /opt/slurm/bin
        echo 'optional spank_highwater.so dir=/opt/state' >/opt/slurm/etc/plugstack.conf
        echo damaged >/opt/state/jobs/7/record.json
        mount -t tmpfs none /etc/slurm
        highwater plot 7 -o - 2>&1 || true
        mv /opt/slurm /opt/24
        PATH=/opt/24/bin:$PATH highwater plot 7 -o - 2>&1 || true
        highwater metrics 2>&1 >/dev/null"""
    usual, by_path, lost = cluster.run("unshare --mount bash", stdin=script).stdout.splitlines()
    assert "/opt/state/jobs/7/record.json" in usual
    assert "/opt/state/jobs/7/record.json" in by_path
    assert "cannot find slurm.conf" in lost


@pytest.mark.usefixtures("tidy")
@pytest.mark.anywhere
def test_an_empty_cgroup_stays_unless_its_job_has_surely_ended(cluster: Cluster) -> None:
    # An allocation with no step has no slurmstepd, so only slurmctld knows that it is alive.
    cluster.run("salloc --no-shell -w n1 -J idle", user="user1")
    job = int(cluster.run("squeue -h -n idle -o %A").stdout)
    folders = plant(cluster, job, "1 hour ago")

    assert ask(cluster, "cgroups --clean", 0, "SQUEUE_USERS=user2")["live_jobs"] == 1
    assert ask(cluster, "cgroups --clean", 2, "SLURM_CONF=/dev/null")["uncertain"] == 1
    assert all(map(cluster.exists, folders))

    cluster.cancel_all()
    assert ask(cluster, "cgroups --clean", 0)["removed"] == 1


@pytest.mark.usefixtures("tidy")
def test_a_killed_slurmstepd_leaves_a_survivor_that_is_reported_and_spared(
    cluster: Cluster,
) -> None:
    job = cluster.sbatch("burn hold 100 ready held await release", "--mem=300", user="user2")
    job.await_file("held")
    cluster.run(f"kill -KILL $(pgrep -f '^slurmstepd: .{job.id}.batch') && scancel {job.id}")
    assert json.loads(job.epilog_output())["stale"] == 1
    cluster.cancel_all()

    (left,) = ask(cluster, "cgroups --clean --grace 0", 1)["leftovers"]
    assert (left["sluid"] or str(left["job_id"])) == cluster.name_in_cgroups(job)
    assert "burn" in [process["name"] for process in left["processes"]]
    assert "memory" in left["controllers"]
    by_id = cluster.run(f"highwater cgroups --job {job.id}", check=False)
    assert (by_id.status, "SLUID" in by_id.stderr) == ((2, True) if left["sluid"] else (1, False))
    assert 100 * MIB <= left["pinned_bytes"] < 130 * MIB

    example = (SOURCE / "examples/health/health-check").read_text()
    cluster.run("SLURMD_NODENAME=n1 sh", stdin=example)
    reason = cluster.run("sinfo -hn n1 -o %E; scontrol update NodeName=n1 State=RESUME").stdout
    assert reason == "highwater cgroups: 1 ended job left cgroups behind.\n"

    job.touch("release")
    clean = "highwater cgroups --clean --grace 0"
    poll(lambda: cluster.run(clean, check=False).status == 0, "the survivor to end")
    assert not any(map(cluster.exists, left["folders"]))


@pytest.mark.usefixtures("tidy")
@on_v1_and_v2
def test_cleaning_in_a_loop_harms_no_job(cluster: Cluster) -> None:
    logs = {node: len(cluster.slurmd_log(node)) for node in NODES}
    cluster.run("rm -f /run/stop-cleaning")
    loop = cluster.start(
        "last=; until [ $last ]; do [ -e /run/stop-cleaning ] && last=yes; "
        "highwater cgroups --clean --grace 0 --format=json | tr -d '\\n'; echo; done",
        timeout=600,
    )
    try:
        jobs = []
        for number in range(3):
            jobs.append(cluster.sbatch("srun true && echo done", "-N2 --mem=100", user="user2"))
            plant(cluster, 910000 + number)
        outputs = [job.output() for job in jobs]
        epilogs = [json.loads(job.epilog_output(node)) for job in jobs for node in NODES]
    finally:
        cluster.write("/run/stop-cleaning")
    passes = [json.loads(line) for line in loop.result().stdout.splitlines()]

    assert outputs == ["done\n"] * len(jobs)
    assert sum(report["live_jobs"] > 0 for report in passes) >= 3
    # Slurm sometimes leaves a cgroup itself, which the job's Epilog has then seen.
    slurms_own = {left["job_id"] for report in epilogs for left in report["leftovers"]}
    removed = {left["job_id"] for report in passes for left in report["leftovers"]}
    assert removed - slurms_own == set(range(910000, 910003))
    for node, start in logs.items():
        lines = cluster.slurmd_log(node)[start:].splitlines()
        assert not [line for line in lines if "error" in line and "cgroup" in line]


@on_v1_and_v2
def test_a_leaky_plugin_in_slurmd_is_caught_and_measured(cluster: Cluster) -> None:
    folder = cluster.new_folder()
    pids = {node: cluster.slurmd_pid(node) for node in NODES}
    sample = "; ".join(
        f"highwater leak {pid} --once --save {folder}/{node}.csv" for node, pid in pids.items()
    )
    jobs = 8
    cluster.run(sample)
    losses = len(cluster.read(LOSSES))
    for _ in range(jobs):
        job = cluster.srun("-N2 --mem=100 true")
        for node in NODES:
            job.wait(node)
        await_heap_readings(cluster, *pids.values())
        cluster.run(sample)
    truth = (len(cluster.read(LOSSES)) - losses) * 512 * KIB / jobs

    judge = f"leak --from {folder}/n1.csv"
    assert ask(cluster, judge, 0)["verdict"] == "too_early"
    found = ask(cluster, f"{judge} --min-jobs 4 --baseline {folder}/n2.csv --plot {folder}/svg", 1)
    assert (found["verdict"], found["cause"], found["span"]) == ("leaking", "allocations", jobs)
    # So few jobs leave slurmd's own warm-up in the figures.
    assert found["rate"]["estimate"] == pytest.approx(truth, rel=0.15)
    assert found["adds_leak"]
    assert found["added_rate"]["estimate"] == pytest.approx(truth, rel=0.15)
    assert found["limit"]["in_jobs"] > 0
    assert "leaking" in cluster.read(f"{folder}/svg")


@pytest.mark.anywhere
def test_an_idle_daemon_is_steady_and_its_restart_is_noticed(cluster: Cluster) -> None:
    saved = f"--save {cluster.new_folder()}/munged.csv"
    assert (
        ask(cluster, f"leak munged --interval 0.1 --min-time 1 {saved}", 0)["verdict"] == "steady"
    )
    cluster.run("systemctl restart munge")
    found = ask(cluster, f"leak munged --once {saved}", 0)
    assert (found["verdict"], found["restarts"], found["samples"]) == ("too_early", 1, 1)


@pytest.mark.anywhere
def test_slurmctlds_jobs_are_counted_by_sacct(cluster: Cluster) -> None:
    call = f"leak slurmctld --once --against jobs --save {cluster.new_folder()}/slurmctld.csv"
    time.sleep(9)  # the count stays 8 s behind
    ask(cluster, call, 0)
    cluster.srun("true")
    assert poll(lambda: int(ask(cluster, call, 0)["span"]), "the count to rise", pause=2) == 1


@pytest.mark.guests("22.05-v1")
def test_heapwatch_survives_slurmd_becoming_a_daemon(cluster: Cluster) -> None:
    cluster.run("systemctl stop slurmd@n2; rm -f /run/slurmd-n2.pid; slurmd -N n2 >/dev/null 2>&1")
    pid = int(poll(lambda: cluster.read_if_present("/run/slurmd-n2.pid"), "slurmd's pid"))
    try:
        await_heap_readings(cluster, pid)
    finally:
        cluster.run(f"kill {pid}; tail --pid={pid} -s 0.1 -f /dev/null; systemctl start slurmd@n2")


def test_the_doctor_passes_a_sound_node_and_its_trial_job(cluster: Cluster) -> None:
    checks = {check["name"]: check for check in ask(cluster, "doctor --job", 0)["checks"]}
    assert f"cgroup {cluster.guest.cgroup}" in checks["cgroups"]["finding"]
    for name in ("gather-plugin", "spank-plugin", "gather-type", "spank-line", "slurmd", "job"):
        assert checks[name]["result"] == "ok"
    assert ("peak-reset" in checks) == cluster.guest.name.startswith("22.05")
    assert cluster.run("highwater doctor", user="user1").stdout.startswith("This node is sound")


def test_the_doctor_names_each_fault_of_a_broken_configless_node(cluster: Cluster) -> None:
    other = "v2" if cluster.guest.cgroup == "v1" else "v1"
    # All this happens in a mount namespace, so the daemons see none of it.
    script = f"""set -e
        plugins=$(dirname /usr/lib/*/slurm-wlm/spank_highwater.so)
        mkdir -p /run/slurm; mount -t tmpfs conf /run/slurm
        cp -r /etc/slurm /run/slurm/conf; mount -t tmpfs none /etc/slurm
        cd /run/slurm/conf
        echo 'Include more.conf' >>slurm.conf
        echo 'jobacctgatherparams=interval=soon' >more.conf
        sed -i 's/^optional spank_h/Optional spank_h/' plugstack.conf
        echo 'CgroupPlugin=cgroup/{other}' >cgroup.conf
        head -c 4096 $plugins/jobacct_gather_highwater.so >cut
        mount --bind cut $plugins/jobacct_gather_highwater.so
        mkdir -m 777 /run/slurm/state
        highwater doctor --dir /run/slurm/state --format=json"""
    result = cluster.run("unshare --mount bash", stdin=script, check=False)
    assert result.status == 1, result.stderr
    found = failures(json.loads(result.stdout))
    assert set(found) == {"gather-plugin", "spank-line", "settings", "cgroup.conf", "state-folder"}
    assert "configless" in found["cgroup.conf"]
    assert "chmod go-w /run/slurm/state" in found["state-folder"]


@pytest.mark.anywhere
def test_the_doctor_finds_a_stuck_helper(cluster: Cluster) -> None:
    job = cluster.sbatch("burn ready started await release")
    job.await_file("started")
    stepd = cluster.run(f"pgrep -f '^slurmstepd: .{job.id}.batch'").stdout.strip()
    # Not the child that writes a checkpoint, which has the same command line.
    search = f"pgrep -P 1 -f 'highwater-helper [w]atch .* {stepd}( |$)'"
    helper = poll(lambda: cluster.run(search, check=False).stdout.strip(), "the helper")
    # A slurmstepd that runs would replace its helper.
    cluster.run(f"kill -STOP {stepd} {helper}")
    try:
        assert f"kill -KILL {helper}" in failures(ask(cluster, "doctor", 1))["helpers"]
    finally:
        cluster.run(f"kill -CONT {stepd} {helper}")
        job.touch("release")
    job.wait()
