"""An entry covers a test's parts, and no other test whose name begins alike."""

import pytest

from ci_alibi.disabled.entry import Entry
from ci_alibi.disabled.match import NodeMatcher


@pytest.mark.parametrize(
    ("entry", "covered", "spared"),
    [
        ("a.test.js::GET /users", ["a.test.js::GET /users"], ["a.test.js::GET /users/:id"]),
        ("/users", ["a.test.js::/users::lists"], ["a.test.js::/users/:id::shows"]),
        ("a.test.js::renders", ["a.test.js::renders"], ["a.test.js::renders[dark]"]),
        ("io", ["ctest::io"], ["ctest::io/write", "ctest::io::seek"]),
        ("api::GET /users", ["api::GET /users"], ["api::GET /users/1"]),
        ("TestX/a", ["m/p::TestX/a", "m/p::TestX/a/b"], ["m/p::TestX/ab"]),
        ("I/P.X", ["I/P::X/0", "I/P::X/1"], ["I/P::XY/0"]),
        ("test", ["test/a.test.js::test/one"], ["tests/a.test.js::other"]),
    ],
)
def test_names_that_begin_alike(entry, covered, spared):
    assert NodeMatcher([*covered, *spared]).covered([Entry(test=entry)]) == [covered]
