"""What the runners' tests add to `projects`: a path with a space, shell scripts, and the recipes of the manual."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import projects
import pytest

INTRODUCED = projects.INTRODUCED
BROKEN_BEFORE = projects.BROKEN
FLAKY = (False, "flaky", "unknown")
DISABLED = (False, "unknown", "unknown")
UNPROVEN = (True, "consistent", "unknown")
INSTALLED = Path(os.environ.get("ALIBI_TEST_RUNNERS") or Path(__file__).parents[2] / ".tools/runners")
MANUAL = Path(__file__).parents[2] / "docs/other-runners.md"
# On Node.js: the second test to run fails if `add` is broken and they ran in the order of the first run.
IN_THE_FIRST_ORDER = """
const fs = process.getBuiltinModule("node:fs"), first = `${process.env.STATE}/order`;
let order = "";
for (const name of "ab") test(name, () => {
  if ((order += name).length < 2) return;
  if (!fs.existsSync(first)) fs.writeFileSync(first, order);
  if (fs.readFileSync(first, "utf8") === order && add(1, 1) !== 2) throw new Error("left over");
});
"""
# On Node.js: a test that fails if an earlier run had the same seed, which the code in place of SEED gives.
WITH_A_USED_SEED = """
test("seeded", () => process.getBuiltinModule("node:fs").mkdirSync(`${process.env.STATE}/seed-${SEED}`));
"""


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(missing and not os.environ.get("ALIBI_TEST_STRICT"), reason=f"needs {missing}")


def as_the_action(script):
    return ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]


def disabling(*tests):
    return {".github/disabled-tests.yml": "".join(f"- test: {json.dumps(test)}\n  issue: 41\n" for test in tests)}


def recipe(heading, language="sh"):
    """The first block in this language under this heading of the manual."""
    return re.search(rf"(?s)\n### {heading}\n.*?```{language}\n(.*?)```", MANUAL.read_text(encoding="utf-8"))[1]


class Run(projects.Outcome):
    @property
    def findings(self):
        return {each["test"]: each for each in self.result.get("findings", ())}


class Project(projects.Project):
    def __init__(self, folder):
        super().__init__(folder)
        self.root = self.root.rename(folder / "a repo")

    def write(self, files):
        super().write(files)
        for name, text in files.items():
            if text and text.startswith("#!"):
                (self.root / name).chmod(0o755)

    def pull_request(self, base, head=None):
        ignored = "__pycache__/\nbuild/\ndist/\nnode_modules\ncoverage/\n"
        return super().pull_request({".gitignore": ignored, **base}, head)

    def sh(self, script, check=True):
        done = subprocess.run(["bash", "-c", script], cwd=self.root, env=self.env, capture_output=True, text=True)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def alibi(self, *words):
        at = words.index("--") if "--" in words else len(words)
        outcome = super().alibi(*words[:at], command=words[at + 1 :])
        assert not self.git("status", "--porcelain", "-uno")
        return Run(**vars(outcome))

    def run(self, script, *options):
        return self.alibi("run", "--base", "main", *options, "--", *as_the_action(script))

    def reruns(self, test, script, times=2):
        """How many runs of the test alone fail. The first has the seed of the run that listed the tests."""
        (rerun,) = self.alibi("rerun", test, "--times", str(times), "--", *as_the_action(script)).result["reruns"]
        assert rerun["runs"] == times
        return rerun["failed"]

    def follow(self, script):
        """Runs a recipe, which ends in `alibi run`."""
        before, _, words = script.replace("\\\n", "").partition("alibi run ")
        self.sh(f"set -e\n{before}")
        return self.alibi("run", *shlex.split(words))

    def reproduce(self, run, test):
        """The printed command fails here. Returns its output."""
        done = self.sh(run[test]["reproduce"], check=False)
        assert done.returncode, done.stdout + done.stderr
        return done.stdout + done.stderr
