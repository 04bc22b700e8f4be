"""A guest whose clock counts instructions, so that a spike is as brief as on real hardware.

Load on the host does not change its timing, and idle time is skipped. But its clock races while it
waits for the host, so it is sent all its work at boot and hands back its results as it shuts down.
"""

import dataclasses
import io
import secrets
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from .build import build
from .guests import CPU, INSIDE, KERNEL_OPTIONS
from .host import HarnessError, long_step, tail, workspace
from .kernels import GIVEN_KERNEL, Kernel, KernelImage
from .roots import Root
from .sites import Site

# Four instructions a nanosecond: touching 256 MiB takes about 70 ms, or 11 ms in huge pages.
CLOCK = "-accel tcg,thread=single -icount shift=0,sleep=off -rtc clock=vm"
CLOCK_IN_KERNEL = "tsc_early_khz=4000000 clocksource=tsc"

# Every instruction of the boot is emulated, so what no test needs is left out.
QUICK_BOOT = """cryptomgr.notests
    module_blacklist=kvm,kvm_amd,drm,dm_mod,fuse,efi_pstore,binfmt_misc
    systemd.mask=systemd-binfmt.service systemd.mask=systemd-logind.service""".split()
RESULTS_BYTES = 1 << 30


@dataclasses.dataclass(frozen=True)
class Machine:
    root: Root
    cgroup: str = "v2"
    kernel: Kernel | KernelImage | None = None
    """None boots the root's own."""
    cpus: int = 1
    numa_nodes: int = 1
    memory_mib: int = 6144
    kernel_options: str = ""

    def hardware(self) -> list[str]:
        options = f"{CPU} -smp {self.cpus},sockets={self.cpus} -m {self.memory_mib}"
        for node in range(self.numa_nodes if self.numa_nodes > 1 else 0):
            size = self.memory_mib // self.numa_nodes
            options += f" -object memory-backend-ram,id=ram{node},size={size}M"
            options += f" -numa node,memdev=ram{node}"
            options += "".join(f",cpus={cpu}" for cpu in range(node, self.cpus, self.numa_nodes))
        return options.split()


MACHINES = {
    "5.10": Machine(Root("bookworm"), kernel=Kernel("bullseye")),
    "6.1-v1": Machine(Root("bookworm"), cgroup="v1"),
    "6.1": Machine(Root("bookworm")),
    "6.12": Machine(Root("trixie"), cpus=2, numa_nodes=2),
    "current": Machine(Root("trixie"), kernel=Kernel("trixie-backports")),
}
"""By Linux version. Those with Debian 12's root run Slurm 22.05, and the others 24.11."""

if GIVEN_KERNEL:
    MACHINES = {
        f"{GIVEN_KERNEL.path.name}-{cgroup}": Machine(Root("bookworm"), cgroup, GIVEN_KERNEL)
        for cgroup in ("v1", "v2")
    }


def enlarged(machine: Machine) -> Machine:
    """It takes minutes to boot: whenever one CPU spins, QEMU looks at all the others."""
    # udev would run modprobe several times for each CPU.
    quick = "cpu_init_udelay=0 lpj=4000 systemd.mask=systemd-udev-trigger.service"
    return dataclasses.replace(
        machine, cpus=64, numa_nodes=4, memory_mib=8192, kernel_options=quick
    )


@dataclasses.dataclass(frozen=True)
class Phase:
    """A bash script, which root runs in an empty folder on disk once Slurm has started at `site`.

    `as_user COMMAND...` runs a command as user1, and `await_jobs [MOST]` waits until at most so
    many jobs have yet to finish their Epilog.
    """

    script: str
    site: Site = dataclasses.field(default_factory=Site)


Files = dict[str, str]
"""What a phase left in its folder, by relative path. Its output is in `stdout`, slurmd's log in
`slurmd-n1.log`, and each job's state folder, as the Epilog saw it, in `epilog/JOB.NODE.RUN/`."""


def _site_files(site: Site, machine: Machine, accounting: bool) -> dict[str, str]:
    # Timers that are left at their defaults would run out while the guest waits for its disk.
    slurm: dict[str, str | None] = {"SlurmdTimeout": "0", "UnkillableStepTimeout": "3600"}
    if not accounting:
        slurm |= {"AccountingStorageType": None, "AccountingStorageTRES": None}
    return dataclasses.replace(site, slurm={**slurm, **site.slurm}).render(machine.cgroup)


def _pack(archive: Path, files: Mapping[str, bytes]) -> None:
    with tarfile.open(archive, "w") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o755 if data.startswith(b"#!") else 0o644
            tar.addfile(member, io.BytesIO(data))


def _work(machine: Machine, phases: Sequence[Phase], accounting: bool) -> dict[str, bytes]:
    files = {
        str(path.relative_to(INSIDE)): path.read_bytes()
        for path in INSIDE.rglob("*")
        if path.is_file()
    }
    files["boot"] = b"exec bash /run/harness/boot-real-pace\n"
    files["install.tar"] = build(machine.root)[0]
    if accounting:
        files["accounting"] = b""
    for number, phase in enumerate(phases):
        files[f"phases/{number:03}/script"] = phase.script.encode()
        for path, text in _site_files(phase.site, machine, accounting).items():
            files[f"phases/{number:03}/files{path}"] = text.encode()
    return files


def _unpack(archive: Path, count: int) -> list[Files]:
    results: list[Files] = [{} for _ in range(count)]
    with tarfile.open(archive, "r:") as tar:
        for member in tar:
            if (member.isfile() or member.islnk()) and (file := tar.extractfile(member)):
                number, _, name = member.name.partition("/")
                results[int(number)][name] = file.read().decode(errors="surrogateescape")
    return results


def run(
    machine: Machine, phases: Sequence[Phase], *, accounting: bool = False, minutes: int = 40
) -> list[Files]:
    """Boot, run the phases in turn, and shut down. Only with `accounting` is there a sacct."""
    work = _work(machine, phases, accounting)
    boot = (machine.kernel or machine.root).boot_options()
    hierarchy = f"systemd.unified_cgroup_hierarchy={int(machine.cgroup == 'v2')}"
    options = " ".join(
        [KERNEL_OPTIONS, CLOCK_IN_KERNEL, *QUICK_BOOT, hierarchy, machine.kernel_options]
    )
    console = workspace() / f"real-pace-{secrets.token_hex(3)}.log"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _pack(folder / "work.tar", work)
        with (folder / "results.tar").open("wb") as blank:
            blank.truncate(RESULTS_BYTES)
        long_step(
            f"Running {Path(boot[1]).name} at a real CPU's pace",
            [
                *("qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none"),
                *CLOCK.split(),
                *machine.hardware(),
                *boot,
                *("-append", options, "-device", "virtio-rng-pci", "-serial", "stdio"),
                "-drive",
                f"file={machine.root.disk},format=raw,if=virtio,snapshot=on,cache=unsafe",
                *("-drive", f"file={folder}/work.tar,format=raw,if=virtio,readonly=on"),
                *("-drive", f"file={folder}/results.tar,format=raw,if=virtio,cache=unsafe"),
            ],
            console,
            limit=minutes * 60,
        )
        results = _unpack(folder / "results.tar", len(phases))
    for number, files in enumerate(results):
        if files.get("status") != "0\n":
            said = files.get("stdout", "")[-3000:] + files.get("slurmd-n1.log", "")[-2000:]
            raise HarnessError(f"Phase {number} failed:\n{said}\n{console}:\n{tail(console, 30)}")
    console.unlink()
    return results
