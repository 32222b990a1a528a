"""Draws docs/comment.png: the comment for the result of `alibi demo`. Needs Chromium, npm and the test dependencies."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cmarkgfm
from cmarkgfm.cmark import Options
from fetch_openapi import TARGET, fetch

from ci_alibi.cli.publish import summary
from ci_alibi.github.context import Context
from ci_alibi.system.result_file import read_result

ROOT = Path(__file__).resolve().parent.parent
STYLE = TARGET.with_name("github-markdown.css")
WIDTH = 860
PAGE = """<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="{style}">
<style>
  body {{ margin: 0; padding: 12px; }}
  .markdown-body {{ font-size: 14px; padding: 16px; border: 1px solid #d1d9e0; border-radius: 6px; }}
</style>
<body onload="document.title = Math.ceil(document.body.getBoundingClientRect().height)">
<article class="markdown-body">{comment}</article>
"""


def chromium(page: Path, *options: str) -> str:
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        sys.exit("Chromium is not on PATH. Install it, and a colour emoji font.")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--hide-scrollbars", f"--user-data-dir={page}.profile"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    return subprocess.run([program, *flags, *options, page.as_uri()], capture_output=True, text=True, check=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="*", type=Path, help="result files to draw in place of the demo's")
    parser.add_argument("--output", type=Path, default=ROOT / "docs" / "comment.png")
    parser.add_argument("--unfold", type=int, default=0, metavar="N", help="open the first N folds")
    args = parser.parse_args()
    if reason := fetch("github-markdown-css@5.9.0", "package/github-markdown-light.css", STYLE):
        sys.exit(f"Cannot fetch GitHub's style sheet: {reason}.")
    with tempfile.TemporaryDirectory() as folder:
        if not args.results:
            args.results = [Path(folder, "demo.json")]
            subprocess.run([sys.executable, "-m", "ci_alibi", "demo", "--json", *args.results], check=True)
        markdown = summary([read_result(path) for path in args.results], Context())
        comment = cmarkgfm.github_flavored_markdown_to_html(markdown, options=Options.CMARK_OPT_UNSAFE)
        comment = comment.replace("<details>", "<details open>", args.unfold)
        page = Path(folder, "comment.html")
        page.write_text(PAGE.format(style=STYLE.as_uri(), comment=comment), "utf-8")
        height = re.search(r"<title>(\d+)", chromium(page, f"--window-size={WIDTH},600", "--dump-dom"))[1]
        size = [f"--window-size={WIDTH},{height}", "--force-device-scale-factor=2"]
        chromium(page, *size, f"--screenshot={args.output.resolve()}")


if __name__ == "__main__":
    main()
