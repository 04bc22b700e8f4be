"""Other kernels to boot a guest's disk with: a Debian suite's, or any that is built already."""

import dataclasses
import os
import shutil
from pathlib import Path

from .host import CACHE, HarnessError, locked, long_step
from .roots import boot_options_in, mirror

IMAGE = "linux-image-cloud-amd64"

# Where the signature of the x86 boot protocol ends.
SETUP_MAGIC_END = 0x206


@dataclasses.dataclass(frozen=True)
class Kernel:
    """A suite's kernel and initrd. The disk lacks its modules, and the initrd has enough."""

    suite: str

    def boot_options(self) -> list[str | Path]:
        folder = CACHE / "kernels" / self.suite
        with locked(folder):
            if not (folder / "complete").exists():
                self._install(folder)
        return boot_options_in(folder)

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


@dataclasses.dataclass(frozen=True)
class KernelImage:
    """It boots without an initrd, so virtio and ext4 must be built in."""

    path: Path

    def boot_options(self) -> list[str | Path]:
        if not self.path.is_file():
            raise HarnessError(f"HIGHWATER_KERNEL must name a bzImage, and {self.path} is no file.")
        with self.path.open("rb") as image:
            if not image.read(SETUP_MAGIC_END).endswith(b"HdrS"):
                raise HarnessError(
                    f"HIGHWATER_KERNEL must name a bzImage, and {self.path} is not one. "
                    "A kernel's build leaves it in arch/x86/boot."
                )
        return ["-kernel", self.path]


_given = os.environ.get("HIGHWATER_KERNEL")
GIVEN_KERNEL = KernelImage(Path(_given).absolute()) if _given else None
