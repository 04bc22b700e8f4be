"""Slurm in a running guest: install Highwater, configure a site, submit jobs."""

import contextlib
import dataclasses
import json
import re
import secrets
from collections.abc import Iterator
from typing import Any

from .build import build
from .guests import LIFETIME_MINUTES, Guest
from .host import HarnessError, poll, say
from .jobs import Job
from .shell import TIMEOUT, Shell
from .sites import CONTROLLER_FILES, EPILOG, NODES, Site

INSTALLED = "/run/harness/installed"
CONFIGURED = "/run/harness/configured"
NFS = "/mnt/nfs"
SLURMDS = " ".join(f"slurmd@{node}" for node in NODES)
DAEMONS = f"slurmctld {SLURMDS}"

# Slurm would pass over n1 whenever an Epilog is running there. A later -w overrides this one.
ON_N1 = "-w n1"


class Cluster(Shell):
    def __init__(self, guest: Guest) -> None:
        running = guest.connect()
        super().__init__(running.port, running.token)
        self.guest = guest
        self.site = Site()

    def install(self, built: tuple[bytes, str] | None = None) -> None:
        """Build the checkout and bring the guest up to date. Follow with `configure`."""
        archive, digest = built or build(self.guest.root)
        if self.read_if_present(INSTALLED) == digest:
            return
        self._stop(DAEMONS)
        self.run("tar -xmC /", stdin=archive)
        self.write(INSTALLED, digest)

    def configure(self, site: Site | None = None, **changes: Any) -> None:
        """Become `site` with `changes` to its fields, restarting only the daemons affected."""
        self.site = dataclasses.replace(site or Site(), **changes)

        # slurmd exits if systemd takes over a second to make its scope, as it can under emulation.
        patience = {"SystemdTimeout": "60000"} if self.guest.release >= "24.05" else {}
        patient = dataclasses.replace(self.site, cgroup={**patience, **self.site.cgroup})
        files = patient.render(self.guest.cgroup)
        dropped = set(json.loads(self.read_if_present(CONFIGURED) or "[]")) - set(files)
        changed = {path for path, text in files.items() if self.read_if_present(path) != text}
        down = self._daemons_down()

        controller = bool(changed & CONTROLLER_FILES) or "slurmctld" in down
        restart = controller or bool(changed - {EPILOG} or dropped or down)
        units = DAEMONS if controller else SLURMDS
        if restart:
            self._stop(units)
        for path in changed:
            # The last site's Epilog may still be running, and bash reads a script as it goes.
            self.write(f"{path}.new", files[path], 0o755 if files[path].startswith("#!") else 0o644)
        if changed:
            self.run(" && ".join(f"mv {path}.new {path}" for path in changed))
        if restart:
            self.write(CONFIGURED, json.dumps(list(files)))
            self._await_database()
            self.run(f"rm -f /var/log/slurm/slurmd-*.log {' '.join(dropped)}")
            self.run(f"systemctl start {units}")
            self._await_nodes()

    def _daemons_down(self) -> set[str]:
        states = self.run(f"systemctl is-active {DAEMONS}", check=False).stdout.split()
        pairs = zip(DAEMONS.split(), states, strict=True)
        return {unit for unit, state in pairs if state != "active"}

    def _stop(self, units: str) -> None:
        if not self._daemons_down():
            self.cancel_all()
        self.run(f"systemctl stop {units}")

    def _await_database(self) -> None:
        def up() -> bool:
            if self.exists("/run/harness/database-is-up", within=10):
                return True
            if self.run("systemctl is-failed mariadb slurmdbd", check=False).status == 0:
                logs = self.run("journalctl -n 20 -u mariadb -u slurmdbd").stdout
                raise HarnessError(f"The accounting database did not start:\n{logs}")
            return False

        poll(up, "the accounting database", 400)

    def _await_nodes(self) -> None:
        def ready() -> bool:
            if self.run(f"systemctl is-failed {DAEMONS}", check=False).status == 0:
                logs = self.run("tail -n 15 /var/log/slurm/slurm{ctld,d-*}.log", check=False)
                raise HarnessError(f"Slurm did not start:\n{logs.stdout}")
            if not all("slurmd started on" in self.slurmd_log(node) for node in NODES):
                return False
            states = self.run("sinfo -hNo %T", check=False).stdout.split()
            if any(state.startswith(("drain", "down")) for state in states):
                self.run("scontrol update NodeName=ALL State=RESUME", check=False)
            return states == ["idle"] * len(NODES)

        poll(ready, "the nodes to become idle", TIMEOUT)

    def cancel_all(self) -> None:
        if jobs := self.run("squeue -ho %A").stdout.split():
            self.run(f"scancel {' '.join(jobs)}", check=False)
            poll(lambda: not self.run("squeue -h").stdout, "the cancelled jobs to end")

    def slurmd_log(self, node: str = "n1") -> str:
        """What slurmd and its slurmstepds have logged since `configure` last restarted it."""
        return self.read_if_present(f"/var/log/slurm/slurmd-{node}.log") or ""

    def complaints(self, node: str = "n1") -> list[str]:
        """Highwater's lines in `slurmd_log`, less Slurm's copies of what users were told."""
        for_admin = re.compile(r"highwater: (?! |warning: |(job|step) \S+ on )")
        return list(filter(for_admin.search, self.slurmd_log(node).splitlines()))

    def slurmd_pid(self, node: str = "n1") -> int:
        return int(self.read(f"/run/slurmd-{node}.pid"))

    def name_in_cgroups(self, job: Job) -> str:
        """The job's id or, from Slurm 26.05, its SLUID."""
        if self.guest.release < "26.05":
            return str(job.id)
        return self.run(f"squeue -t all -hj {job.id} -o %s").stdout.strip()

    def new_folder(self, user: str = "user1") -> str:
        folder = f"/scratch/{secrets.token_hex(4)}"
        self.make_folder(folder, user)
        return folder

    def sbatch(self, script: str, options: str = "", *, user: str = "user1") -> Job:
        """Submit a bash script and return at once."""
        folder = self.new_folder(user)
        call = f"sbatch --parsable --output=output --open-mode=append {ON_N1} {options}"
        result = self.run(call, user=user, folder=folder, stdin=f"#!/bin/bash\n{script}\n")
        return Job(self, int(result.stdout), folder)

    def srun(self, arguments: str, *, user: str = "user1", check: bool = True) -> Job:
        """Run srun to its end, in an allocation of its own."""
        folder = self.new_folder(user)
        self.write(f"{folder}/note-id", "#!/bin/sh\necho $SLURM_JOB_ID >job-id\n", 0o755)
        call = f"srun --quiet --prolog={folder}/note-id {ON_N1} {arguments}"
        result = self.run(call, user=user, folder=folder, check=check)
        return Job(self, int(self.read(f"{folder}/job-id")), folder, result)

    def salloc(self, script: str, options: str = "", *, user: str = "user1") -> Job:
        """Run a bash script under salloc, to its end."""
        folder = self.new_folder(user)
        self.write(
            f"{folder}/script", f"#!/bin/bash\necho $SLURM_JOB_ID >job-id\n{script}\n", 0o755
        )
        result = self.run(f"salloc --quiet {ON_N1} {options} ./script", user=user, folder=folder)
        return Job(self, int(self.read(f"{folder}/job-id")), folder, result)

    @contextlib.contextmanager
    def swap(self, mib: int) -> Iterator[None]:
        """Jobs reach it only at a site that sets AllowedSwapSpace or lifts ConstrainSwapSpace."""
        self.run(f"fallocate -l {mib}M /swap && chmod 600 /swap && mkswap /swap && swapon /swap")
        try:
            yield
        finally:
            self.run("swapoff /swap && rm /swap")

    @contextlib.contextmanager
    def small_filesystem(self, folder: str = "/mnt/small", mib: int = 16) -> Iterator[str]:
        """An ext4 filesystem that anybody may write, for a test to fill or freeze."""
        image = f"/var/tmp/{secrets.token_hex(4)}.img"
        self.run(
            f"mkfs.ext4 -q -m 0 {image} {mib}M && mkdir -p {folder} && "
            f"mount -o loop {image} {folder} && rm {image} && chmod 1777 {folder}"
        )
        try:
            yield folder
        finally:
            self.run(f"umount --lazy {folder}")

    def fill(self, folder: str) -> None:
        """Takes every free block, as FOLDER/filler. A large write can fail with some left over."""
        append = f"dd if=/dev/zero of={folder}/filler oflag=append conv=notrunc"
        self.run(f"{append} bs=1M; {append} bs=1k; sync; {append} bs=1k; sync")

    @contextlib.contextmanager
    def nfs(self, options: str, mib: int = 16) -> Iterator[str]:
        """Mounts a `small_filesystem` from the guest's own server. Yields the exported folder."""
        with self.small_filesystem("/mnt/exported", mib) as exported:
            self.run(f"""systemctl start nfs-server && mkdir -p {NFS} &&
                exportfs -o rw,async,{options},no_subtree_check,fsid=0 127.0.0.1:{exported} &&
                mount -t nfs4 127.0.0.1:/ {NFS}""")
            try:
                yield exported
            finally:
                self.run(f"umount --lazy {NFS}; exportfs -ua; systemctl stop nfs-server")

    @contextlib.contextmanager
    def frozen(self, folder: str) -> Iterator[None]:
        """Every write to this `small_filesystem` blocks meanwhile, and cannot be killed."""
        self.run(f"mountpoint -q {folder} && fsfreeze --freeze {folder}")
        try:
            yield
        finally:
            self.run(f"fsfreeze --unfreeze {folder}")


def await_boot(guest: Guest, minutes: int = LIFETIME_MINUTES) -> None:
    """Now and then an emulated kernel dies as it boots, or sets its clock's rate wrong.

    It gets a second try, since nothing of Highwater is in the guest yet. This is the only thing
    that the harness retries.
    """
    try:
        guest.connect()
    except HarnessError as error:
        say(f"{guest.name} did not boot, and gets one more try. {error}")
        guest.down()
        guest.launch(minutes)
        guest.connect()


@contextlib.contextmanager
def running_cluster(guest: Guest, minutes: int = LIFETIME_MINUTES) -> Iterator[Cluster]:
    """The guest, with this checkout installed. One that was up already stays up."""
    was_up = guest.running()
    guest.launch(minutes)
    try:
        built = build(guest.root)  # While it boots.
        if not was_up:
            await_boot(guest, minutes)
        cluster = Cluster(guest)
        cluster.install(built)
        yield cluster
    finally:
        if not was_up:
            guest.down()
