from datetime import UTC, datetime
from random import Random

import pytest

from ci_alibi.model.evidence import Failure
from ci_alibi.verdict.signature import KnownFailures, Noise

NOW = datetime(2030, 5, 6, 12, 0, tzinfo=UTC).timestamp()
HEAD = Noise(now=NOW, places={"/w/head/repo": "<root>", "/t/a": "<tmp>"}, pid=4321)
BASE = Noise(now=NOW, places={"/w/base/repo": "<root>", "/t/b": "<tmp>"}, pid=9876)


@pytest.mark.parametrize(
    ("head", "base"),
    [
        ("<Job object at 0x7f14e15c1260>", "<Job object at 0x7fa0c2d41120>"),
        ("no file /w/head/repo/data.csv", "no file /w/base/repo/data.csv"),
        ("/t/a/pytest-of-root/pytest-3/test_x0/f", "/t/b/pytest-of-root/pytest-0/test_x1/f"),
        ("worker 4321 died after 1.25s", "worker 9876 died after 0.9s"),
        ("at 2030-05-06 12:00:01.5", "at 2030-05-06 12:03:59.25"),
        ('File "a.py", line 12', 'File "a.py", line 40'),
        ("refused: 127.0.0.1:43211", "refused: 127.0.0.1:50007"),
        ("AssertionError: assert x", "assert x"),
    ],
)
def test_what_a_run_varies_is_set_aside(head, base):
    assert HEAD.gist(head) == BASE.gist(base)


@pytest.mark.parametrize(
    ("head", "base"),
    [
        ("assert 3 == 5", "assert 4 == 5"),
        ("assert 0xdeadbeef == 0", "assert 0xcafebabe == 0"),
        ("due 2021-03-04", "due 2021-04-03"),
        ("assert '90s' == '1m'", "assert '60s' == '1m'"),
        ("no file /w/head/repo/a.csv", "no file /w/base/repo/b.csv"),
        ("refused: localhost:8080", "refused: localhost:5432"),
    ],
)
def test_a_value_under_test_is_kept(head, base):
    assert HEAD.gist(head) != BASE.gist(base)


def test_a_word_may_differ_only_where_the_base_varies_by_itself():
    def failures(*texts):
        return [Failure(message=text, gist=text) for text in texts]

    ways = KnownFailures(failures("job 17 gave 4", "job 93 gave 4"))
    assert ways.cover(failures("job 55 gave 4"))
    assert not ways.cover(failures("job 17 gave 5"))
    assert not KnownFailures(failures("job 17 gave 4")).cover(failures("job 55 gave 4"))


def losses(*values):
    return [Failure(message="", gist=f"assert {value} < 0.1") for value in values]


@pytest.mark.parametrize(
    ("base", "alike", "unlike"),
    [
        ([0.11, 0.113, 0.12], [0.105, 0.14], ["nan", "inf", "-inf", 4341, 0.5, -0.11, "None"]),
        ([0.11, "nan", 0.12], [0.115, "nan"], ["inf", 4341]),
        ([2, 3, 4, 5, 30], [1, 400], ["nan", 1e9]),
        (["k3j5h2g9", "qpwoeiru", "a8s7d6f5"], ["zmxncbv1"], ["None", "nan"]),
    ],
)
def test_a_value_that_varies_has_to_be_near_the_bases(base, alike, unlike):
    ways = KnownFailures(losses(*base))
    assert [value for value in [*alike, *unlike] if ways.cover(losses(value))] == alike
    assert not ways.cover(losses("-inf"), any_size=True)


def test_random_values_are_seldom_far_from_twenty_of_their_kind():
    dice = Random(0)
    for draw in (lambda: dice.gauss(0.115, 0.003), lambda: dice.lognormvariate(0, 1), lambda: dice.paretovariate(1)):
        samples = [[draw() for _ in range(40)] for _ in range(100)]
        assert sum(not KnownFailures(losses(*each[:20])).cover(losses(*each[20:])) for each in samples) <= 2
