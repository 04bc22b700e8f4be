"""These tests run at a real CPU's pace. Each module sends one guest all its work."""

import pytest

from harness.kernels import GIVEN_KERNEL
from harness.real_pace import MACHINES

# The oldest kind of cgroup has the least evidence, and the other guests all have a newer kernel.
IN_BRIEF = "6.1-v1"


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    brief = metafunc.config.getoption("brief") and not GIVEN_KERNEL
    kernels = metafunc.config.getoption("kernel") or ([IN_BRIEF] if brief else list(MACHINES))
    metafunc.parametrize("kernel", kernels, indirect=True, scope="module")


@pytest.fixture(scope="module")
def kernel(request: pytest.FixtureRequest) -> str:
    """As a fixture, it keeps each kernel's tests together, so that they share a boot."""
    return str(request.param)
