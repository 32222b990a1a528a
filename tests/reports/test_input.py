from collections import Counter
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ci_alibi.model.result import Counts
from ci_alibi.reports.junit import read_reports
from ci_alibi.system.errors import AlibiError

RED = '<testsuite><testcase name="é"><failure>{}</failure></testcase></testsuite>'
QUICK = settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.mark.parametrize(
    "document",
    [
        RED.encode("utf-8-sig"),
        RED.encode("utf-16"),
        f'<?xml version="1.0" encoding="utf-8"?>\r\n{RED}'.encode("utf-16"),
        f'\ufeff\r\n<?xml version="1.0" encoding="UTF-16"?>{RED}'.encode("utf-16-be"),
        pytest.param(RED.format("\x1b[31m\x07😀a" * 20_000).encode("utf-16"), id="long UTF-16 with colours"),
        f'<?xml version="1.0" encoding="ISO-8859-1"?>{RED}'.encode("latin-1"),
        f'\r\n<?xml version="1.0"?>{RED}',
        RED.replace("<testsuite>", '<testsuite xmlns="urn:junit">'),
        RED.format("<![CDATA[<!ENTITY a 'b'>]]>"),
    ],
)
def test_spellings_of_one_report(read, document):
    assert [(case.name, case.outcome) for case in read(document).cases] == [("é", "failed")]


@pytest.mark.parametrize("noise", ["\x07", "\x1b[1;31m", "&#27;[0m", "&#x1B;[32m", "#x1B[31m", "&#0;", "&#55357;"])
def test_noise_is_removed_wherever_a_chunk_ends(read, noise):
    count = 40_000  # the unit's length is odd, so chunks end at every point within it
    unit = noise + "a" * (1 + len(noise) % 2)
    [case] = read(RED.format(unit * (count // 3))).cases
    assert set(case.failures[0].text) == {"a"}


@pytest.mark.parametrize("shape", ["<system-out>{}</system-out>", '<properties><property value="{}"/></properties>'])
def test_fifty_megabytes_of_output(read, shape):
    output = shape.format("0123456789" * 5_000_000)
    assert read(f'<testsuite><testcase name="a">{output}</testcase></testsuite>').counts == Counts(tests=1)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("", "is empty"),
        (RED[:-5], "is truncated"),
        (RED.encode("utf-16")[:-5], "is truncated"),
        ("<testsuite><a></b></testsuite>", "is not valid XML"),
        (RED + RED, "is not valid XML"),
        ("<coverage/>", "its root is <coverage>"),
        ('<!DOCTYPE a [<!ENTITY x "y">]><testsuite>&x;</testsuite>', "declares XML entities"),
        ('<!DOCTYPE a [<!ENTITY x "y">]><testsuite>&x;</testsuite>'.encode("utf-16"), "declares XML entities"),
        ("<testsuite>" * 100_000, "more than 100 deep"),
        ('<?xml version="1.0" encoding="nonesuch"?><testsuite/>', "Cannot decode"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_refusal_names_the_file_and_cause(read, document, cause):
    with pytest.raises(AlibiError, match=cause) as refusal:
        read(document)
    assert "report-0.xml" in str(refusal.value)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out/[deep]").mkdir(parents=True)
    (tmp_path / "out/[deep]/a.xml").write_text(RED, "utf-8")
    (tmp_path / "out/coverage.xml").write_text("<coverage/>")
    (tmp_path / "out/run.log").write_text("1 failed")
    return tmp_path / "out"


@pytest.mark.parametrize(
    ("patterns", "passed_over"),
    [
        (["out"], ["coverage.xml"]),
        (["out/**/*.xml"], ["coverage.xml"]),
        (["out/*"], ["coverage.xml", "run.log"]),
        (["out/[deep]", "./out/[deep]/a.xml"], []),
    ],
)
def test_folders_and_globs(folder, patterns, passed_over):
    report = read_reports(patterns)
    assert [path.name for path in report.files] == ["a.xml"]
    assert [name[4:] for name in report.passed_over] == passed_over


@pytest.mark.parametrize("content", ["", "<?xml vers", "<testsu", "<testsuite><testcase"])
def test_truncated_report_is_never_passed_over(folder, content):
    (folder / "b.xml").write_text(content)
    with pytest.raises(AlibiError, match=r"b\.xml is (empty|truncated)"):
        read_reports(["out"])


@pytest.mark.parametrize(
    ("patterns", "message"),
    [(["out", "lost/*.xml"], "No report matches 'lost"), (["out/c*.xml"], r"only other files \(out.coverage")],
)
def test_no_report(folder, patterns, message):
    with pytest.raises(AlibiError, match=message):
        read_reports(patterns)


ENTRIES = st.lists(
    st.tuples(st.sampled_from("AB"), st.sampled_from(["x", "y", "<é&>"]), st.sampled_from(["", "failure", "skipped"])),
    max_size=12,
)


def written(entries):
    root = ElementTree.Element("testsuite", tests=str(len(entries)))
    for classname, name, child in entries:
        element = ElementTree.SubElement(root, "testcase", classname=classname, name=name)
        if child:
            ElementTree.SubElement(element, child)
    return ElementTree.tostring(root)


@QUICK
@given(st.lists(ENTRIES, min_size=1, max_size=3))
def test_each_test_appears_once_and_no_failure_is_lost(read, files):
    cases = read(*map(written, files)).cases
    entries = [entry for entries in files for entry in entries]
    assert Counter((case.classname, case.name) for case in cases) == Counter({entry[:2] for entry in entries})
    failed = {(case.classname, case.name) for case in cases if case.outcome == "failed"}
    assert failed == {entry[:2] for entry in entries if entry[2] == "failure"}


@QUICK
@given(ENTRIES, st.floats(0, 1, exclude_max=True))
def test_a_report_cut_anywhere_is_refused(read, entries, share):
    document = written(entries)
    with pytest.raises(AlibiError, match=r"is (empty|truncated)"):
        read(document[: int(len(document) * share)])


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
