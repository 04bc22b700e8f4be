"""Compiles the checkout in a guest's root, at native speed and against that guest's Slurm."""

import contextlib
import hashlib
import io
import os
import tarfile
from collections.abc import Iterator
from pathlib import Path

from .host import CACHE, SOURCE, compile_jobs, locked, long_step, workspace
from .roots import Root

# The mounts exist only in this script's own namespace. Every checkout appears as /src and
# /build, so that one compiler cache serves them all.
ENTER = """
root=$1
mount --bind -o ro "$2" "$root/src"
mount --bind "$3" "$root/build"
mount --bind "$4" "$root/ccache"
mount --rbind /dev "$root/dev"
mount -t proc proc "$root/proc"
mount -t tmpfs tmp "$root/tmp"
exec env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 CCACHE_DIR=/ccache JOBS="$5" OPTIMIZATION="$6" \
    nice chroot "$root" sh -ec "$7"
"""

COMPILE = """
project() {
    source=$1 build=/build/$2
    shift 2
    [ -e "$build/build.ninja" ] || meson setup "$build" "$source" \
        -Ddebug=false -Doptimization="$OPTIMIZATION" -Dwerror=true "$@"
    ninja -C "$build" -j "$JOBS"
    meson install -C "$build" --no-rebuild --quiet --destdir /build/stage
}
rm -rf /build/stage
project /src/tests/workloads workloads --prefix=/usr/local --libdir=lib
project /src highwater --prefix=/usr -Dunity=on
"""

PORTABLE = "cli/portable/highwater"


def _undated(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.mtime = 0
    return member


@contextlib.contextmanager
def _compiled(root: Root, script: str) -> Iterator[Path]:
    """Run the script in the root, and hold on to its build folder meanwhile."""
    root.ensure()
    optimization = os.environ.get("HIGHWATER_OPTIMIZATION", "2")
    folder: Path = workspace() / f"build-{root.folder.name}-O{optimization}"
    compiler_cache = CACHE / "ccache"
    with locked(folder):
        folder.mkdir(exist_ok=True)
        compiler_cache.mkdir(exist_ok=True)
        mounts = (root.tree, SOURCE, folder, compiler_cache)
        arguments = (*mounts, compile_jobs(), optimization, script)
        long_step(
            f"Building for Debian {root.suite}",
            ["unshare", "--mount", "sh", "-ec", ENTER, "enter", *arguments],
            folder / "build.log",
        )
        yield folder


def portable(root: Root) -> bytes:
    """The command as one static file, linked as `packaging/build portable` links it."""
    with _compiled(root, f"{COMPILE}ninja -C /build/highwater {PORTABLE}\n") as folder:
        return (folder / "highwater" / PORTABLE).read_bytes()


def build(root: Root) -> tuple[bytes, str]:
    """A tar of what Highwater and the workloads install, and a digest of its contents."""
    with _compiled(root, COMPILE) as folder:
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            # No folders: while unpacking one, tar shuts it to the daemons that are starting.
            for path in sorted((folder / "stage").rglob("*")):
                if path.is_symlink() or not path.is_dir():
                    tar.add(path, str(path.relative_to(folder / "stage")), filter=_undated)
    return archive.getvalue(), hashlib.sha256(archive.getvalue()).hexdigest()
