"""The QEMU guests: which there are, and how one is started and stopped."""

import dataclasses
import io
import json
import os
import secrets
import signal
import socket
import subprocess
import tarfile
from collections.abc import Collection
from pathlib import Path

from .host import HarnessError, locked, poll, say, tail, workspace
from .kernels import GIVEN_KERNEL
from .roots import Root
from .shell import Shell

MEMORY_MIB = 4096
LIFETIME_MINUTES = 80
AGENT_PORT = 7000
INSIDE = Path(__file__).with_name("inside")
# QEMU 7.2 can leave junk in the flags after cmpxchg16b, and an interrupt then panics the kernel.
CPU = "-cpu qemu64,-cx16"
KERNEL_OPTIONS = (
    "root=/dev/vda rw console=ttyS0 quiet panic=-1 net.ifnames=0 fsck.mode=skip "
    "mitigations=off init_on_alloc=0 numa_balancing=disable nowatchdog no_timer_check "
    "tsc=reliable "
    # At fixed addresses QEMU reuses its translations, and programs start three times as fast.
    "norandmaps"
)


@dataclasses.dataclass(frozen=True)
class Running:
    pid: int
    port: int
    token: str


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _pack_agent(archive: Path, token: str) -> None:
    """Debian's cloud kernel has no 9p, so the agent arrives as a tar file posing as a disk."""

    def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname = 0, 0, "root", "root"
        member.mode = 0o755 if member.isdir() else 0o644
        return member

    secret = tarfile.TarInfo("token")
    secret.size, secret.mode = len(token), 0o600
    with tarfile.open(archive, "w") as tar:
        tar.add(INSIDE, ".", filter=owned_by_root)
        tar.addfile(secret, io.BytesIO(token.encode()))


@dataclasses.dataclass(frozen=True)
class Guest:
    """Each checkout has its own instance of each guest."""

    release: str
    cgroup: str
    root: Root
    numa_nodes: int = 1
    cpu: str = CPU
    suffix: str = ""
    """Ends the name of a second instance, which can then run beside the usual one."""

    @property
    def name(self) -> str:
        return f"{self.release}-{self.cgroup}{self.suffix}"

    def is_among(self, names: Collection[str]) -> bool:
        """The name "newer" stands for each guest whose Slurm and kernel are not the oldest."""
        return self.name in names or ("newer" in names and self.release != "22.05")

    @property
    def folder(self) -> Path:
        return workspace() / self.name

    def _machine(self) -> list[str]:
        # A NUMA node without a CPU is remote from nothing.
        cores = int(os.environ.get("HIGHWATER_CPUS", "2"))
        cpus = max(cores, self.numa_nodes)
        emulation = "tcg,thread=multi" if cores > 1 else "tcg,thread=single"
        accelerator = "kvm" if os.environ.get("HIGHWATER_KVM") == "1" else emulation
        options = f"-accel {accelerator} {self.cpu} -smp {cpus},sockets={cpus} -m {MEMORY_MIB}"
        if self.numa_nodes > 1:
            for node in range(self.numa_nodes):
                size = MEMORY_MIB // self.numa_nodes
                options += f" -object memory-backend-ram,id=ram{node},size={size}M"
                options += f" -numa node,memdev=ram{node}"
                options += "".join(f",cpus={cpu}" for cpu in range(node, cpus, self.numa_nodes))
        return options.split()

    def _command(self, port: int) -> list[str | Path]:
        hierarchy = " systemd.unified_cgroup_hierarchy=0" if self.cgroup == "v1" else ""
        forward = f"hostfwd=tcp:127.0.0.1:{port}-:{AGENT_PORT}"
        return [
            *("qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none"),
            *self._machine(),
            *(GIVEN_KERNEL or self.root).boot_options(),
            *("-append", KERNEL_OPTIONS + hierarchy),
            *("-drive", f"file={self.root.disk},format=raw,if=virtio,snapshot=on,cache=unsafe"),
            *("-drive", f"file={self.folder}/agent.tar,format=raw,if=virtio,readonly=on"),
            *("-nic", f"user,model=virtio-net-pci,restrict=on,{forward}"),
            *("-device", "virtio-rng-pci", "-serial", "stdio"),
        ]

    def running(self) -> Running | None:
        try:
            state = Running(**json.loads((self.folder / "state.json").read_text()))
            command = Path(f"/proc/{state.pid}/cmdline").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return None
        # The pid may have gone to another process since.
        return state if f"{self.folder}/" in command else None

    def launch(self, minutes: int = LIFETIME_MINUTES) -> None:
        """Start booting, unless already up. The guest ends by itself after `minutes`."""
        self.root.ensure()
        with locked(self.folder):
            if self.running():
                return
            kernel = f" with {GIVEN_KERNEL.path}" if GIVEN_KERNEL else ""
            say(f"Booting {self.name}{kernel}, for {minutes} minutes at most")
            self.folder.mkdir(mode=0o700, exist_ok=True)
            port, token = _free_port(), secrets.token_hex(16)
            _pack_agent(self.folder / "agent.tar", token)
            with (self.folder / "console.log").open("wb") as console:
                process = subprocess.Popen(
                    ["timeout", "--kill-after=10", f"{minutes}m", *self._command(port)],
                    stdin=subprocess.DEVNULL,
                    stdout=console,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
            state = dataclasses.asdict(Running(process.pid, port, token))
            # The other guests' tests look at this file at any time.
            (self.folder / "state.new").write_text(json.dumps(state))
            (self.folder / "state.new").replace(self.folder / "state.json")
            poll(self.running, f"QEMU to start (see {self.folder}/console.log)", 30, 0.1)

    def connect(self) -> Running:
        """Wait until the agent answers."""

        def answering() -> Running | None:
            state = self.running()
            if not state:
                died = (self.folder / "state.json").exists()
                last = f" Its last words:\n{tail(self.folder / 'console.log', 10)}" if died else ""
                raise HarnessError(f"{self.name} is down: tests/guest up {self.name}.{last}")
            return state if Shell(state.port, state.token).answers() else None

        return poll(answering, f"{self.name} to boot (see {self.folder}/console.log)", 400)

    def down(self) -> None:
        if state := self.running():
            os.kill(state.pid, signal.SIGTERM)
            poll(lambda: not self.running(), f"{self.name} to stop", 30, 0.1)
            (self.folder / "state.json").unlink(missing_ok=True)


GUESTS = {
    guest.name: guest
    for guest in (
        Guest("22.05", "v2", Root("bookworm")),
        Guest("22.05", "v1", Root("bookworm")),
        Guest("24.11", "v2", Root("trixie"), numa_nodes=2),
        Guest("26.05", "v2", Root("forky"), numa_nodes=2),
    )
}

IN_EVERY_RUN = ("22.05-v2", "22.05-v1", "26.05-v2")
"""The oldest Slurm and the newest. Only --full has the releases between them."""
