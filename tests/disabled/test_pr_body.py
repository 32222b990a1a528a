"""A description that cannot be read would lose its `Fixes #41`."""

import pytest
from projects import Project


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", None])
def test_one_that_is_not_utf_8_or_is_huge_is_refused(tmp_path, encoding):
    with (body := tmp_path / "body.md").open("wb") as file:
        file.write("Fixes #41".encode(encoding)) if encoding else file.truncate(65 * 2**20)
    outcome = Project(tmp_path).run("--pr-body", body, command=["true"])
    assert outcome.status == 2
    assert ("body.md:1: not UTF-8 text" if encoding else "body.md is larger than 64 MiB") in outcome.output
