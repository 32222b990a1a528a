import os

import pytest
from runners.project import Project

# scripts/test_runners.py installs what these need.
collect_ignore = [] if os.environ.get("ALIBI_TEST_RUNNERS") else ["installed"]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path.resolve())
