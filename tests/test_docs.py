"""Runs each page's `python` and `sh` blocks in order, in an empty folder, on a ring of its own.

What an `output` block shows must be among what they print.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import reference
import ringmr

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
OUTPUT = re.compile(r"^```output\n(.*?)^```$", re.DOTALL | re.MULTILINE)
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
    for shown in OUTPUT.findall(page.read_text()):
        assert shown in done.stdout.decode()


def test_the_generated_pages_are_current():
    stale = [name for name, text in reference.pages().items() if (ROOT / "docs" / name).read_text() != text]
    assert stale == [], "run scripts/reference.py"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?ms)^```.*?^```$", "", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_between_pages_lead_somewhere():
    broken = []
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name} links to {path}#{anchor}")
    assert broken == []
