"""`alibi bisect` beside detect-test-pollution. Exits 1 if a culprit is wrong or Alibi is under 3 times as fast.

The arguments are a Python 3.9, which these old releases need, and a Python that has torch, pytest and
detect-test-pollution. The victims are from IDoFT, the International Dataset of Flaky Tests
(https://github.com/TestingResearchIllinois/idoft). Each is put last. A culprit is checked with plain pytest.
The tools take turns, and each time is the median of three.
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, median

from timing import ALIBI, environment, repository, source, timed

NEEDS = "pytest==7.4.4 detect-test-pollution mock python-dateutil six argcomplete colorama jmespath pygments pyyaml"
NEEDS += " tabulate vcrpy furl jsonschema xmltodict requests"
NEEDS += " munch beautifulsoup4 tinynumpy decorator lxml future pydot odin==1.4.0"
VICTIMS = {
    ("six", "1.15.0"): "test_six.py::test_lazy",
    ("freezegun", "0.3.15"): "tests/test_class_import.py::test_import_after_start",
    ("logzero", "1.5.0"): "tests/test_logzero.py::test_write_to_logfile_and_stderr",
    ("knack", "0.7.2"): "tests/test_help.py::TestHelp::test_help_extra_params",
    ("base10", "0.6.3"): "base10/test/test_helpers.py::TestMetricHelper::test_metric_helper_fields_exception",
    ("odinweb", "0.5.1"): (
        "tests/test_containers.py::TestApiInterfaceBase::test_dispatch__encode_error_with_debug_enabled"
    ),
    ("eppy", "0.5.53"): "tests/test_examples.py::test_pythonic",
}
TORCH = "import torch\n" + "".join(
    f"\ndef test_{n}():\n    "
    + (
        "torch.set_default_dtype(torch.float64)\n"
        if n == 137
        else "torch.nn.Linear(8, 8)(torch.ones(8)).sum().backward()\n"
    )
    for n in range(400)
)
TORCH += "\ndef test_victim():\n    assert torch.ones(1).dtype == torch.float32\n"
LAST = """\
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.nodeid == {!r})
"""


def race(label, python, root, victim):
    pytest, result, ids = [python, "-m", "pytest"], root.parent / "result.json", root.parent / "ids"
    repository(root, {"victim_last.py": LAST.format(victim)})
    tests = [line for line in timed([*pytest, "--collect-only", "-q"], root)[1].splitlines() if "::" in line]
    ids.write_text("\n".join(tests))
    peer = [Path(python).with_name("detect-test-pollution"), "--failing-test", victim, "--testids-file", ids]
    alibi = [*ALIBI, "bisect", victim, "--json", result, "--", *pytest, "-p", "victim_last"]
    rounds = [(timed(peer, root)[0], timed(alibi, root, status=1)[0]) for _ in range(3)]
    theirs, ours = map(median, zip(*rounds, strict=True))
    (culprit,) = json.loads(result.read_bytes())["findings"][0]["culprits"]
    timed([*pytest, victim], root)
    assert f"FAILED {victim}" in timed([*pytest, culprit, victim], root, status=1, COLUMNS="300")[1]
    print(
        f"{label:17} {len(tests):4} tests  {theirs:5.1f} s  {ours:5.1f} s  {theirs / ours:4.1f}x  {culprit}", flush=True
    )
    return theirs / ours


with tempfile.TemporaryDirectory() as top:
    old = environment(sys.argv[1], Path(top, "venv"), *NEEDS.split())
    ratios = [race(" ".join(key), old, source(old, *key, Path(top, key[0])), test) for key, test in VICTIMS.items()]
    Path(top, "torch").mkdir()
    Path(top, "torch/test_torch.py").write_text(TORCH)
    ratios.append(race("a torch suite", sys.argv[2], Path(top, "torch"), "test_torch.py::test_victim"))
print(f"Geometric mean: {geometric_mean(ratios):.1f} times as fast")
sys.exit(geometric_mean(ratios) < 3)
