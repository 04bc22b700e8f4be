"""Debian root folders with Slurm and a compiler, and the disks made from them."""

import dataclasses
import shutil
import subprocess
from pathlib import Path

from .host import CACHE, HarnessError, digest, locked, long_step

SYSTEM = """systemd systemd-sysv udev dbus kmod iproute2 procps linux-image-cloud-amd64
    initramfs-tools e2fsprogs python3 strace jq time acl man-db numactl bash-completion
    nfs-kernel-server bpftool"""
SLURM = """slurmd slurmctld slurmdbd slurm-client slurm-wlm-mysql-plugin slurm-wlm-hdf5-plugin
    hdf5-tools libslurm-dev munge mariadb-server"""
TOOLCHAIN = """g++ ccache meson pkgconf nlohmann-json3-dev libcli11-dev libfmt-dev libexpected-dev
    libhwloc-dev libcgroup-dev libacl1-dev libelf-dev libboost-dev libbpf-dev clang scdoc
    libcereal-dev rapidjson-dev"""

ONLY_IN = {
    # Real programs whose advice the tests check. One suite is enough for them.
    "bookworm": "default-jre-headless snakemake",
    # Earlier suites have these in every system.
    "forky": "mount login",
}

# With the libmariadb3 of Debian 13 and later, slurmdbd dies on its first query (error 5027).
OLDER_MARIADB_CLIENT = """chroot "$1" sh -ec 'cd /tmp
    apt-get download libmariadb3/bookworm
    dpkg-deb -x libmariadb3_*.deb older
    cp -L older/usr/lib/*/libmariadb.so.3 /usr/local/lib/
    rm -r older libmariadb3_*.deb
    ldconfig'"""

# The guest's agent is sent afresh at each boot, so that changing it needs no new root.
AGENT_UNIT = """[Unit]
Description=Runs the test harness's commands
[Service]
ExecStartPre=-/bin/mkdir /run/harness
ExecStartPre=/bin/mount -t tmpfs harness /run/harness
ExecStartPre=/bin/tar -xf /dev/vdb -C /run/harness
ExecStart=/bin/sh /run/harness/boot
KillMode=process
TasksMax=infinity
[Install]
WantedBy=multi-user.target
"""

PREPARE = f"""cat > "$1/etc/systemd/system/harness.service" <<END\n{AGENT_UNIT}END
    chroot "$1" sh -ec '
    systemctl enable harness
    systemctl disable slurmd slurmctld slurmdbd mariadb munge nfs-server nfs-client.target \
        rpcbind rpcbind.socket
    systemctl mask getty.target apt-daily.timer apt-daily-upgrade.timer e2scrub_reap.service \
        e2scrub_all.timer fstrim.timer dpkg-db-backup.timer man-db.timer
    useradd -m -u 2001 -s /bin/bash user1
    useradd -m -u 2002 -s /bin/bash user2
    echo guest > /etc/hostname
    echo "127.0.0.1 localhost guest" > /etc/hosts
    mkdir /src /build /ccache /scratch'"""


def mirror() -> str:
    """The Debian mirror that this host's apt uses."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    found = subprocess.run(query, capture_output=True, text=True, check=True).stdout.split()
    if not found:
        raise HarnessError("apt knows no Debian mirror. Add one, and run apt-get update.")
    return found[0]


def boot_options_in(tree: Path) -> list[str | Path]:
    """QEMU's options for the kernel that is installed there."""
    kernel, initrd = (max(tree.glob(f"boot/{name}-*")) for name in ("vmlinuz", "initrd.img"))
    return ["-kernel", kernel, "-initrd", initrd]


@dataclasses.dataclass(frozen=True)
class Root:
    """A recipe. What it makes is cached under a name that changes with the recipe."""

    suite: str
    extra_packages: str = ""

    def _arguments(self, source: str) -> list[str]:
        extra = f"{ONLY_IN.get(self.suite, '')} {self.extra_packages}"
        packages = ",".join(f"{SYSTEM} {SLURM} {TOOLCHAIN} {extra}".split())
        hooks, sources = [PREPARE], [f"deb {source} {self.suite} main"]
        if self.suite != "bookworm":
            hooks.insert(0, OLDER_MARIADB_CLIENT)
            sources.append(f"deb {source} bookworm main")
        return [
            "--variant=apt",
            f"--include={packages}",
            '--aptopt=Acquire::Check-Valid-Until "false"',
            "--dpkgopt=force-unsafe-io",
            "--dpkgopt=path-exclude=/usr/share/doc/*",
            "--dpkgopt=path-exclude=/usr/share/locale/*",
            *(f"--customize-hook={hook}" for hook in hooks),
            self.suite,
            "root",
            *sources,
        ]

    @property
    def folder(self) -> Path:
        return CACHE / "roots" / f"{self.suite}-{digest(' '.join(self._arguments('')))}"

    @property
    def tree(self) -> Path:
        return self.folder / "root"

    @property
    def disk(self) -> Path:
        return self.folder / "disk.raw"

    def boot_options(self) -> list[str | Path]:
        return boot_options_in(self.tree)

    def ensure(self) -> None:
        with locked(self.folder):
            if self.disk.exists():
                return
            shutil.rmtree(self.folder, ignore_errors=True)
            self.folder.mkdir()
            install = ["unshare", "--mount", "mmdebstrap", *self._arguments(mirror())]
            long_step(
                f"Installing Debian {self.suite} with Slurm (once)",
                ["env", "-C", self.folder, *install],
                self.folder / "install.log",
            )
            unfinished = self.folder / "disk.part"
            long_step(
                f"Making the {self.suite} disk",
                ["mkfs.ext4", "-q", "-O", "^has_journal", "-d", self.tree, unfinished, "12G"],
                self.folder / "disk.log",
            )
            unfinished.rename(self.disk)
