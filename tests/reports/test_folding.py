from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

TEXTS = st.sampled_from(["a", "b", "é c", "x&amp;y", "x&lt;y", "a>b", "it's", "k name=", "a\nb"])
ENDINGS = st.sampled_from(
    ["/>", *[' time="1" />', ' time=""></testcase>'] * 3, "><failure/></testcase>", "><skipped/></testcase>"]
)
ENTRIES = st.tuples(st.sampled_from(["A", "A", "A", "B&amp;", "", "k name="]), TEXTS, ENDINGS)


@settings(derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(ENTRIES, max_size=12), st.booleans())
def test_folding_changes_nothing(read, entries, name_first):
    def cases(space):
        order = 'name="{1}" classname="{0}"' if name_first else 'classname="{0}" name="{1}"'
        body = "\n".join(f"<testcase{space}{order.format(*entry)}{entry[2]}" for entry in entries)
        return read(f'<testsuite failures="0">{body}</testsuite>').cases

    assert cases(" ") == cases("  ")  # The second is never folded.


def test_quoted_entries_are_no_tests_and_stay_as_they_were(read):
    quoted = '<testcase classname="A" name="x" time="0"/>' * 3000
    failure = f'<testcase name="t"><failure><![CDATA[{quoted}]]></failure></testcase>'
    (case,) = read(f"<testsuite><!-- {quoted} -->{failure}</testsuite>").cases
    assert case.failures[0].text == quoted


def test_suites_that_span_many_chunks_keep_their_own_tests(read):
    tests = "".join(f'<testcase classname="A" name="t{number}" time="0"/>\n' for number in range(2000))
    inner = "".join(f'<testsuite name="{name}">{tests}</testsuite>' for name in "xy")
    counts = read(f'<testsuites><testsuite name="top">{inner}{tests}{tests}</testsuite></testsuites>').counts
    assert counts.tests == 6000
