import os
from pathlib import Path

import pytest

from tests import builders as b
from tests.stacks import Stack


@pytest.fixture(autouse=True)
def own_indexes(monkeypatch):
    """No test may reach a project's real index."""
    Path("indexes.csv").write_text("projects,cuda,url\n")
    monkeypatch.setenv("KERNELSCAN_CUDA_INDEXES", os.path.abspath("indexes.csv"))
    b.write("venv/pyvenv.cfg", "")
    b.write("venv/bin/python", "")


@pytest.fixture
def stack(index):
    stack = Stack()
    stack.publish(index)
    return stack
