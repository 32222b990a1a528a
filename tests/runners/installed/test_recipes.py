"""The recipes of docs/runners.md."""

import os

from runners.project import BROKEN_BEFORE, INTRODUCED

LIBRARY = """
    pub fn add(a: i32, b: i32) -> i32 { a + b }

    #[cfg(test)]
    mod tests {
        #[test]
        fn adds() { assert_eq!(super::add(2, 3), 5); }
        #[test]
        fn halves() { assert_eq!(3 / 2, 2); }
    }
"""


def test_nextest(project):
    files = {
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
        ".config/nextest.toml": '[profile.ci]\nfail-fast = false\njunit.path = "junit.xml"\n',
        ".gitignore": "target/\nCargo.lock\n",
    }
    project.pull_request({**files, "src/lib.rs": LIBRARY}, {"src/lib.rs": "\n" + LIBRARY.replace("a + b", "a - b")})
    project.sh("cargo nextest run --no-run")
    run = project.run(
        "cargo nextest run --profile ci",
        *("--junit", "target/nextest/ci/junit.xml", "--base-setup", "cargo nextest run --no-run"),
        *("--rerun", "cargo nextest run --profile ci -E 'binary_id(={classname})' -- --exact {name}"),
    )
    assert run.verdicts == {"calc::tests::adds": INTRODUCED, "calc::tests::halves": BROKEN_BEFORE}
    assert not run.problems


def test_tox(project):
    settings = """
        [tox]
        no_package = true

        [testenv]
        skip_install = true
        pass_env = ALIBI_*, PYTHONPATH
        allowlist_externals = pytest
        commands = pytest {posargs}
    """
    tests = "from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5\n"
    tests += "def test_half():\n    assert 3 // 2 == 1.5\n"
    base = {"tox.ini": settings, "calc.py": "from operator import add\n", "test_calc.py": tests}
    project.pull_request(base, {"calc.py": "from operator import sub as add\n"})
    run = project.run(f"{os.environ['ALIBI_TEST_TORCH']} -m tox -e py")
    assert run.verdicts == {"test_calc.py::test_add": INTRODUCED, "test_calc.py::test_half": BROKEN_BEFORE}
