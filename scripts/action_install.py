"""Installs this checkout into an environment of its own, once a job."""

import os
import subprocess
import sys
import venv
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# The job's index, proxy and certificates apply to us too. Where and what it installs does not.
NOT_OURS = {"PIP_BUILD_CONSTRAINT", "PIP_CONSTRAINT", "PIP_PREFIX", "PIP_PYTHON", "PIP_ROOT", "PIP_TARGET"}


def install(home: Path, python: Path) -> None:
    for name in list(os.environ):
        if name in NOT_OURS or name.startswith("PYTHON"):
            del os.environ[name]
    venv.create(home, clear=True, symlinks=os.name != "nt", with_pip=True)
    pip = [python, "-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-input"]
    pip += ["--no-user", "--no-compile", "--no-deps", "--no-warn-script-location"]
    subprocess.run([*pip, "--require-hashes", "--requirement", ROOT / "requirements" / "action.txt"], check=True)
    subprocess.run([*pip, "--no-index", "--no-build-isolation", ROOT], check=True)


def main() -> int:
    home = Path(os.environ["RUNNER_TEMP"], f"alibi-{zlib.crc32(os.fsencode(ROOT)):08x}")
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    installed = home / "installed"
    if not installed.exists():
        try:
            install(home, python)
        except (OSError, subprocess.CalledProcessError) as error:
            print(error, file=sys.stderr)
            print("::error title=Alibi::Cannot install Alibi. Let this job reach PyPI, or set PIP_INDEX_URL.")
            return 2
        installed.touch()
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
        print(f"python={python.as_posix()}", file=outputs)
    return 0


if __name__ == "__main__":
    sys.exit(main())
