import shutil
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "release.sh"


def test_the_major_tag_follows_the_newest_release(pull_request, tmp_path):
    git = pull_request.git
    git("init", "-q", "--bare", str(tmp_path / "remote"))
    git("remote", "add", "origin", str(tmp_path / "remote"))

    def release(tag, version):
        commit = pull_request.commit({"pyproject.toml": f'[project]\nversion = "{version}"\n'})
        git("tag", "-am", "Release", tag)
        status = subprocess.run([shutil.which("bash"), SCRIPT.as_posix(), tag], cwd=pull_request.origin).returncode
        return status, git("ls-remote", "origin", "refs/tags/v1").startswith(commit)

    assert release("v1.9.0", "1.9.0") == release("v1.10.0", "1.10.0") == (0, True)
    assert release("v1.9.1", "1.9.1") == release("v2.0.0", "2.0.0") == (0, False)
    assert release("v1.11.0", "1.10.0") == (1, False)
