"""Runs a workflow under act, against the loopback GitHub, in a network namespace with nothing but loopback.

act dials a public address whenever it starts, so it must never run outside one. `run_workflow` starts this file as a
program inside the namespace, where it serves GitHub, runs act, and prints what both saw.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from loopback import REPOSITORY, TOKEN, LoopbackGitHub
from loopback.comments import Comments, Pulls

ROOT = Path(__file__).resolve().parents[2]
WHEELS = ROOT / ".tools" / "wheels"
ISOLATE = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
SHIPPED = ("action.yml", "pyproject.toml", "README.md", "LICENSE", "requirements", "scripts", "src")
# These stand in for actions that would need the network.
STAND_INS = {
    "actions/checkout": """
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        git init -q .
        git remote add origin "file://$RIG_ORIGIN"
        git fetch -q --depth=1 origin +refs/pull/7/merge:refs/remotes/pull/7/merge
        git checkout -q --detach refs/remotes/pull/7/merge
""",
    "actions/setup-python": """
inputs: {python-version: {}, update-environment: {}}
outputs:
  python-path: {value: "${{ steps.find.outputs.path }}"}
runs:
  using: composite
  steps:
    - id: find
      shell: bash
      run: test -n "$RIG_PYTHON" && echo "path=$RIG_PYTHON" >> "$GITHUB_OUTPUT"
""",
}


@dataclass
class Outcome:
    log: str
    jobs: dict[str, str]
    """Each job's name, and how it ended."""
    summaries: list[str]
    comments: list[str]


def obstacle():
    """Why the rig cannot run here, if it cannot."""
    if missing := [program for program in ("act", "unshare", "ip") if not shutil.which(program)]:
        return f"not on PATH: {', '.join(missing)}"
    if subprocess.run([*ISOLATE, "true"], capture_output=True).returncode:
        return "this user may not make a network namespace"
    return None if WHEELS.is_dir() else ".ci/run has not yet put the action's wheels in .tools/wheels"


def run_workflow(folder, workflow, origin, head_sha, **variables):
    """Run `workflow` for pull request 7 of the git repository `origin`. It may use OWNER/alibi@v1."""
    (folder / "workflow.yml").write_text(workflow)
    pull = {"number": 7, "body": None, "head": {"sha": head_sha, "ref": "topic"}, "base": {"ref": "main"}}
    event = {"number": 7, "pull_request": pull, "repository": {"default_branch": "main"}}
    (folder / "event.json").write_text(json.dumps(event))
    env = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(folder),
        "ALIBI_TEST_STRICT": os.environ.get("ALIBI_TEST_STRICT", ""),
        "ACT_DISABLE_VERSION_CHECK": "1",
        "DOCKER_HOST": f"unix://{folder}/no-docker",
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(WHEELS),
        "PYTHONPATH": str(ROOT / "tests"),
        "RIG_ORIGIN": str(origin),
        "RIG_PYTHON": os.path.realpath(sys.executable),
    }
    command = [*ISOLATE, sys.executable, __file__, head_sha]
    return Outcome(**json.loads(subprocess.check_output(command, cwd=folder, env=env | variables, timeout=600)))


def _local_actions(folder):
    alibi = folder / "actions" / "alibi"
    alibi.mkdir(parents=True)
    for name in SHIPPED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, alibi / name)
    yield f"OWNER/alibi@v1={alibi}"
    text = (alibi / "action.yml").read_text() + (folder / "workflow.yml").read_text()
    for name, ref in set(re.findall(r"uses: (actions/[\w-]+)@(\w+)", text)):
        (folder / name).mkdir(exist_ok=True)
        (folder / name / "action.yml").write_text(STAND_INS[name])
        yield f"{name}@{ref}={folder / name}"


def _act(folder, github):
    command = ["act", "pull_request", "--json", "-C", os.environ["RIG_ORIGIN"], "-W", folder / "workflow.yml"]
    command += ["-e", folder / "event.json", "-P", "ubuntu-latest=-self-hosted", "-s", f"GITHUB_TOKEN={TOKEN}"]
    command += ["--no-cache-server", "--no-skip-checkout", "--container-daemon-socket", "-"]
    command += ["--env", f"GITHUB_API_URL={github.url}", "--env", f"GITHUB_REPOSITORY={REPOSITORY}"]
    command += [f"--local-repository={action}" for action in _local_actions(folder)]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    output = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    return [json.loads(line) if line.startswith("{") else {"msg": line} for line in output.splitlines()]


def _inside_namespace(head_sha):
    with LoopbackGitHub() as github:
        github.state(Pulls).open(7, head_sha)
        records = _act(Path.cwd(), github)
    return Outcome(
        log="\n".join(record["msg"].rstrip("\n") for record in records),
        jobs={
            record["job"].strip().rpartition("/")[2]: record["jobResult"] for record in records if "jobResult" in record
        },
        summaries=[record["content"] for record in records if record.get("command") == "summary"],
        comments=[comment.body for comment in github.state(Comments).on(7)],
    )


if __name__ == "__main__":
    print(json.dumps(asdict(_inside_namespace(sys.argv[1]))))
