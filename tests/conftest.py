import pytest

pytest.register_assert_rewrite("harness.advice", "harness.command")
pytest_plugins = ["harness.pytest_plugin"]
