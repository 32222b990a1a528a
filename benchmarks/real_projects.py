"""Seeds a regression, a broken base and a flake in well-known projects. Exits 1 if any verdict is wrong.

The truth comes from the errors in plain pytest runs of both commits. Arguments limit it to some of the projects.
"""

import json
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from timing import ALIBI, environment, repository, source, timed

# The version, what its tests need, and two one-line faults: the base's, then the pull request's.
PROJECTS = {
    "more-itertools": (
        "9.1.0",
        [],
        ("more_itertools/recipes.py", "return sum(map(pred, iterable))", "return sum(map(pred, iterable)) + 1"),
        ("more_itertools/recipes.py", "islice(iterable, n, None), default)", "islice(iterable, n, None), None)"),
    ),
    "click": (
        "8.5.1",
        [],
        ("src/click/_termui_impl.py", "{int(self.pct * 100): 4}%", "{int(self.pct * 10): 4}%"),
        ("src/click/_termui_impl.py", "/ float(len(self.avg))", "/ float(len(self.avg) + 1)"),
    ),
    "packaging": (
        "26.4",
        ["pretend", "hypothesis", "tomli_w"],
        ("src/packaging/utils.py", "_normalized_regex.fullmatch(name) is not None", "bool(name)"),
        ("src/packaging/utils.py", "    return (name, version)\n", "    return (name, str(version))\n"),
    ),
}
FLAKY = "tests/test_service.py::test_service"
FLAKE = """\
import os, pathlib, random

def test_service():
    mark = pathlib.Path(os.environ["SERVICE"], "called")
    answered = mark.exists() and random.random() > 0.3
    mark.touch()
    assert answered
"""


def edited(root, file, old, new):
    text = (root / file).read_text(encoding="utf-8")
    assert text.count(old) == 1, f"{file} holds {old!r} {text.count(old)} times"
    return {file: text.replace(old, new)}


def check(name, folder):
    version, needs, old_fault, new_fault = PROJECTS[name]
    python = environment(sys.executable, folder / "venv", "pytest", *needs)
    root, command = source(python, name, version, folder / "source"), [python, "-m", "pytest", "-q", "--tb=no", "-rfE"]

    def failing():
        seconds, output = timed([*command, "--deselect", FLAKY], root, status=1, COLUMNS="1000")
        return seconds, set(re.findall(r"^(?:FAILED|ERROR) (.+?) - (.*)$", output, re.MULTILINE))

    repository(root, {**edited(root, *old_fault), FLAKY.partition("::")[0]: FLAKE, ".gitignore": "__pycache__/\n"})
    timed([python, "-m", "pip", "install", "--editable", root], None)
    _, broken = failing()
    for file, text in edited(root, *new_fault).items():
        (root / file).write_text(text, encoding="utf-8")
    plain, here = failing()
    truth = {test: "broken-on-base" if (test, error) in broken else "introduced" for test, error in here}
    truth[FLAKY] = "flaky"

    (folder / "service").mkdir()
    argv = [*ALIBI, "run", "--base", "main", "--json", folder / "result.json", "--", *command]
    seconds, _ = timed(argv, root, status=1, SERVICE=str(folder / "service"))
    result = json.loads((folder / "result.json").read_bytes())
    found = {each["test"]: each["alibi"] or each["origin"] for each in result["findings"]}
    print(f"{name} {version}: {result['counts']['tests']} tests, pytest {plain:.0f} s, Alibi {seconds:.0f} s,", end=" ")
    print(dict(Counter(found.values())), "all right" if found == truth else "WRONG", flush=True)
    for each in result["findings"]:
        if truth.get(each["test"]) != found[each["test"]]:
            print("  ", each["test"], truth.get(each["test"]), each["reason"], each["evidence"])
    return found == truth and len(set(truth.values())) == 3


right = []
for name in sys.argv[1:] or PROJECTS:
    with tempfile.TemporaryDirectory() as folder:
        right.append(check(name, Path(folder)))
sys.exit(not all(right))
