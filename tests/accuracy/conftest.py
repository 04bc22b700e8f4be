"""These tests run at a real CPU's pace. Each module sends one guest all its work."""

import pytest

from harness.real_pace import MACHINES

# The oldest kind of cgroup has the least evidence, and the other guests all have a newer kernel.
IN_BRIEF = "6.1-v1"


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    kernels = [IN_BRIEF] if metafunc.config.getoption("brief") else list(MACHINES)
    metafunc.parametrize("kernel", kernels, scope="module")
