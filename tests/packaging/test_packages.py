"""The packages, built on this host for its own Debian's Slurm: `tests/run --packages`."""

import dataclasses
import io
import platform
import re
import subprocess
import tarfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.accounting import MIB
from harness.build import build
from harness.cases import about
from harness.cluster import Cluster, await_boot
from harness.guests import GUESTS, Guest
from harness.host import SOURCE
from harness.sites import Site, stock

INSTALLED = "find /usr -ipath '*highwater*' -not -path '/usr/local/*'"


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def package(tree: Path, kind: str, folder: Path, *source: str) -> Path:
    made = run(tree / "packaging/build", kind, folder, *source).split()
    (main,) = [path for path in made if not re.search("-(dbgsym|debuginfo|debugsource)", path)]
    return Path(main)


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("packages")


@pytest.fixture(scope="module")
def deb(folder: Path) -> Path:
    return package(SOURCE, "deb", folder, f"file://{SOURCE}")


@pytest.fixture(scope="module")
def released_deb(folder: Path) -> Path:
    """The last release, packaged by its own script."""
    clone = folder / "released"
    run("git", "clone", "--quiet", SOURCE, clone)
    run("git", "-C", clone, "checkout", "--quiet", (SOURCE / ".ci/released").read_text().strip())
    return package(clone, "deb", folder / "released-packages")


@pytest.fixture(scope="module")
def tarball(folder: Path) -> Path:
    run("meson", "setup", folder / "dist", SOURCE)
    run("meson", "dist", "-C", folder / "dist", "--no-tests", "--allow-dirty")
    (made,) = folder.glob("dist/meson-dist/*.tar.xz")
    return made


def workloads(guest: Guest) -> bytes:
    chosen = io.BytesIO()
    with (
        tarfile.open(fileobj=io.BytesIO(build(guest.root)[0])) as everything,
        tarfile.open(fileobj=chosen, mode="w") as tar,
    ):
        burn = everything.getmember("usr/local/bin/burn")
        tar.addfile(burn, everything.extractfile(burn))
    return chosen.getvalue()


@pytest.fixture
def clean() -> Iterator[Cluster]:
    """A guest of this host's Debian, on which Highwater has never been."""
    suite = platform.freedesktop_os_release()["VERSION_CODENAME"]
    usual = next(guest for guest in GUESTS.values() if guest.root.suite == suite)
    guest = dataclasses.replace(usual, suffix="-packages")
    guest.launch(minutes=20)
    try:
        await_boot(guest, minutes=20)
        cluster = Cluster(guest)
        cluster.run("tar -xmC /", stdin=workloads(guest))
        assert cluster.run(INSTALLED).stdout == ""
        yield cluster
    finally:
        guest.down()


def install(cluster: Cluster, deb: Path) -> None:
    cluster.write(f"/var/tmp/{deb.name}", deb.read_bytes())
    cluster.run(f"dpkg --install /var/tmp/{deb.name}")


def slurm_version() -> str:
    return run("dpkg-query", "-Wf", "${source:Upstream-Version}", "libslurm-dev")


def check_hardening(tree: Path) -> None:
    def flags(name: str) -> str:
        (path,) = [path for path in tree.rglob(name) if path.is_file()]
        return run("readelf", "--wide", "--dynamic", "--segments", "--dyn-syms", path)

    for plugin in (f"{kind}_highwater.so" for kind in ("jobacct_gather", "spank", "cli_filter")):
        assert "GNU_RELRO" in flags(plugin)
        assert "__stack_chk_fail" in flags(plugin)
        assert "NOW" not in flags(plugin)
    assert "BIND_NOW" in flags("highwater-helper")


def test_the_deb_passes_lintian(deb: Path) -> None:
    run("lintian", "--fail-on=error,warning", deb)


def test_the_deb_is_hardened_but_binds_the_plugins_lazily(deb: Path, tmp_path: Path) -> None:
    run("dpkg-deb", "--extract", deb, tmp_path)
    check_hardening(tmp_path)


def test_the_deb_takes_any_revision_of_its_slurm_and_no_other_version(deb: Path) -> None:
    depends = run("dpkg-deb", "--field", deb, "Depends")
    bounds = re.findall(r"slurm-wlm-basic-plugins \((\S+) (\S+)\)", depends)

    def accepts(version: str) -> bool:
        calls = (["dpkg", "--compare-versions", version, *bound] for bound in bounds)
        return all(subprocess.run(call).returncode == 0 for call in calls)

    release, _, micro = slurm_version().rpartition(".")
    assert accepts(f"{release}.{micro}-1")
    assert accepts(f"{release}.{micro}-9+deb99u9")
    assert not accepts(f"{release}.{int(micro) - 1}-9")
    assert not accepts(f"{release}.{int(micro) + 1}-1")


def test_upgrade_under_a_job_and_remove(released_deb: Path, deb: Path, clean: Cluster) -> None:
    install(clean, released_deb)
    clean.configure(Site())
    job = clean.sbatch(
        "srun burn hold 100 sleep 2 ready up await go hold 50 sleep 2; srun burn hold 60",
        "--mem-report",
    )
    job.await_file("up")

    install(clean, deb)
    version = run("dpkg-deb", "--field", deb, "Version").partition("+")[0]
    assert clean.run("highwater --version").stdout == f"highwater {version}\n"
    clean.run("systemctl restart slurmd@n1")
    job.touch("go")
    assert job.step("0").mib("MaxRSS") == about(150)
    assert job.step("1").mib("MaxRSS") == about(60)
    record = job.record()
    assert (record["need_bytes"] / MIB, record["partial"]) == (about(150), False)
    assert [step["step"] for step in record["steps"]] == ["batch", "0", "1"]
    assert f"--mem={record['suggested_mem_mib']}M" in job.output()
    assert not clean.complaints()
    clean.run("highwater doctor --job")

    assert "JobAcctGatherType" in clean.run("dpkg --remove highwater").stderr
    assert clean.run(INSTALLED).stdout == ""
    clean.configure(stock("cgroup"))
    assert clean.sbatch("true").step()["State"] == "COMPLETED"


def accepts_slurm(rpm: Path, name: str, version: str, folder: Path) -> bool:
    """Whether rpm takes an empty package of this name and version for the Slurm that is needed."""
    top = folder / f"{name}-{version}"
    top.mkdir()
    tags = f"Name: {name}\nVersion: {version}\nRelease: 1\nSummary: -\nLicense: -\n"
    (top / "spec").write_text(f"{tags}%description\n%files\n")
    run("rpmbuild", "-bb", "-D", f"_topdir {top}", "-D", f"_dbpath {top}/db", top / "spec")
    (slurm,) = top.glob("RPMS/*/*.rpm")
    install = ["rpm", "--install", "--test", "--dbpath", f"{top}/db", str(slurm), str(rpm)]
    unmet = subprocess.run(install, capture_output=True, text=True).stderr
    return not re.search(r"slurm = .* is needed by", unmet)


def test_the_rpm_holds_the_plugins_and_pins_slurm(tarball: Path, folder: Path) -> None:
    rpm = package(SOURCE, "rpm", folder, str(tarball))
    query = ("rpm", "--query", "--dbpath", folder / "rpmdb", "--package", rpm)
    for name in ("slurm", "slurm-ohpc"):
        assert accepts_slurm(rpm, name, slurm_version(), folder)
        assert not accepts_slurm(rpm, name, "21.08.8", folder)
    assert "libhighwater" not in run(*query, "--requires") + run(*query, "--provides")
    for file in ("slurm/jobacct_gather_highwater.so", "slurm/spank_highwater.so", "bin/highwater"):
        assert f"/{file}\n" in run(*query, "--list")


def test_an_unknown_slurm_stops_the_build_and_names_the_file(tmp_path: Path) -> None:
    headers = tmp_path / "include/slurm"
    headers.parent.mkdir()
    run("cp", "-r", "/usr/include/slurm", headers)
    newer = r"s/\(define SLURM_VERSION_NUMBER\).*/\1 0x630500/"
    run("sed", "-i", newer, headers / "slurm_version.h")
    setup = ["meson", "setup", f"{tmp_path}/build", str(SOURCE), f"-Dslurm_prefix={tmp_path}"]
    done = subprocess.run(setup, capture_output=True, text=True)
    assert done.returncode != 0
    assert "99.05.0" in done.stdout
    assert "plugins/slurm_internals.hpp" in done.stdout
