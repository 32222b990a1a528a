"""Sets up .venv from the lock files and runs the tests. Arguments go to pytest."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

from fetch_openapi import fetch
from test_runners import environment

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
LOCKS = [ROOT / "requirements" / name for name in ("action.txt", "test.txt")]


def set_up() -> None:
    """Does nothing while the locks and pyproject.toml are as they were the last time."""
    stamp = HOME / "locked"
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in [*LOCKS, ROOT / "pyproject.toml"])).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == digest:
        return
    print(f"Setting up {HOME}", flush=True)
    if not PYTHON.exists():
        venv.create(HOME, symlinks=os.name != "nt")
    subprocess.run([PYTHON, "-m", "ensurepip"], stdout=subprocess.DEVNULL, check=True)
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
    subprocess.run([*pip, "--require-hashes", *(f"--requirement={lock}" for lock in LOCKS)], check=True)
    subprocess.run([*pip, "--no-build-isolation", "--editable", ROOT], check=True)
    stamp.write_text(digest)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Alibi needs Python 3.11 or later, and this is {sys.version.split()[0]}. Run this with a newer one.")
    try:
        set_up()
    except subprocess.CalledProcessError:
        sys.exit(f"Cannot set up {HOME}: the cause is above. On Debian and Ubuntu, python3-venv must be installed.")
    if reason := fetch():
        print(f"The loopback GitHub's replies will not be checked against GitHub's description: {reason}.", flush=True)
    env = environment()
    env["PATH"] = f"{PYTHON.parent}{os.pathsep}{env['PATH']}"
    pytest = [PYTHON, "-m", "pytest", "--numprocesses=auto", "--dist=worksteal", "-rfEs"]
    return subprocess.call([*pytest, *arguments], cwd=ROOT, env=env)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
