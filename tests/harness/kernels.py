"""Kernels of other Debian suites, to boot a guest's disk with."""

import dataclasses
import shutil
from pathlib import Path

from .host import CACHE, locked, long_step
from .roots import mirror

IMAGE = "linux-image-cloud-amd64"


@dataclasses.dataclass(frozen=True)
class Kernel:
    """A suite's kernel and initrd. The disk lacks its modules, and the initrd has enough."""

    suite: str

    def boot_file(self, prefix: str) -> Path:
        folder = CACHE / "kernels" / self.suite
        with locked(folder):
            if not (folder / "complete").exists():
                self._install(folder)
        return max((folder / "boot").glob(f"{prefix}-*"))

    def _install(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        base = self.suite.removesuffix("-backports")
        sources = [f"deb {mirror()} {suite} main" for suite in dict.fromkeys((base, self.suite))]
        install = f"apt-get install -qy --no-install-recommends -t {self.suite} {IMAGE}"
        long_step(
            f"Fetching the kernel of {self.suite} (once)",
            [
                *("unshare", "--mount", "mmdebstrap", "--variant=apt", "--format=null"),
                "--include=initramfs-tools,zstd",
                '--aptopt=Acquire::Check-Valid-Until "false"',
                "--dpkgopt=force-unsafe-io",
                f'--customize-hook=chroot "$1" {install}',
                f"--customize-hook=copy-out /boot {folder}",
                *(base, "-", *sources),
            ],
            folder / "install.log",
        )
        (folder / "complete").touch()
