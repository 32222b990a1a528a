"""What the benchmarks that run whole commands share."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

ALIBI = [sys.executable, "-m", "ci_alibi"]
ENV = {name: value for name, value in os.environ.items() if not name.startswith(("GITHUB_", "PYTHONDONTWRITE"))}


def repository(folder: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    who = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    for words in (["init", "-q", "-b", "main"], ["add", "-A"], [*who, "commit", "-qm", "Base"]):
        subprocess.run(["git", *words], cwd=folder, check=True)
    return folder


def timed(argv, cwd, status=0, **env) -> tuple[float, str]:
    """The seconds that a command took, and its output."""
    start = time.perf_counter()
    done = subprocess.run(argv, cwd=cwd, env=ENV | env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if status is not None and done.returncode != status:
        sys.exit(f"{argv} ended with {done.returncode}:\n{done.stdout[-3000:]}")
    return time.perf_counter() - start, done.stdout


def environment(python: str, folder: Path, *packages: str) -> Path:
    """The Python of a new virtual environment."""
    timed([python, "-m", "venv", folder], None)
    timed([folder / "bin/python", "-m", "pip", "install", *packages], None)
    return folder / "bin/python"


def source(python: Path, name: str, version: str, folder: Path) -> Path:
    """A project's source package from PyPI, unpacked."""
    timed([python, "-m", "pip", "download", "--no-deps", "--no-binary", name, f"{name}=={version}", "-d", folder], None)
    shutil.unpack_archive(next(folder.glob("*.tar.gz")), folder, filter="data")
    return next(path for path in folder.iterdir() if path.is_dir())
