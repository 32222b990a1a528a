"""The recipe for nextest."""

from runners.project import BROKEN_BEFORE, INTRODUCED, recipe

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
    run = project.follow(recipe("nextest"))
    assert run.verdicts == {"calc::tests::adds": INTRODUCED, "calc::tests::halves": BROKEN_BEFORE}
    assert not run.problems
