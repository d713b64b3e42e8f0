"""Runs each page's `python` and `sh` blocks in order, in an empty folder, on a ring of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ringmr

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text())
]


def script_of(page):
    """One Python script. A block that begins with a comment such as `# job.py` is saved as that file."""
    lines = ["import pathlib as _pathlib, subprocess as _subprocess"]
    for language, code in BLOCK.findall(page.read_text()):
        if language == "sh":
            lines.append(f"_subprocess.run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)")
        elif named := re.match(r"# (\S+\.py)\n", code):
            lines.append(f"_pathlib.Path({named[1]!r}).write_text({code!r})")
        else:
            lines.append(code)
    return "\n".join(lines)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "page_examples.py").write_text(script_of(page))
    with ringmr.local(3, workers=1) as ring:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = {**os.environ, "PATH": path, "RINGMR_URL": ring.urls[0], "RINGMR_TOKEN": ring.token}
        environment["AWS_EC2_METADATA_DISABLED"] = "true"
        done = subprocess.run(
            [sys.executable, "page_examples.py"], cwd=tmp_path, env=environment, capture_output=True
        )
    assert done.returncode == 0, done.stderr.decode()


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
