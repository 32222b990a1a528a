"""junitparser takes lxml where it finds it. The tests have it, and the action does not."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_reports_are_read_alike_with_and_without_lxml(tmp_path):
    (tmp_path / "lxml.py").write_text("raise ImportError\n")
    without = os.environ | {"PYTHONPATH": str(tmp_path)}
    which = [sys.executable, "-c", "from junitparser.junitparser import etree; print(etree.__name__)"]
    assert subprocess.check_output(which, text=True) == "lxml.etree\n"
    assert subprocess.check_output(which, text=True, env=without) == "xml.etree.ElementTree\n"
    tests = [HERE / "test_dialects.py", f"{HERE / 'test_input.py'}::test_fifty_megabytes_of_output"]
    pytest = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'temp'}"]
    assert subprocess.call([*pytest, *tests], env=without) == 0
