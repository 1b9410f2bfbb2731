"""The commands and the Python in the docs work, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import COMMAND, ROOT

PAGES = [ROOT / "README.md", ROOT / "ARCHITECTURE.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), flags=re.MULTILINE | re.DOTALL)


# Blocks marked `sh` run as they stand. Those marked `console` need a download, an install or much time.
@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "sh") or blocks(p, "python")], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path):
    for folder in ("models", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    path = os.pathsep.join([str(Path(COMMAND).parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    shell = [
        ["bash", "-ec", text.replace("cargo run --release --", "onnxprep")] for text in blocks(page, "sh")
    ]
    for command in shell + [[sys.executable, "-c", text] for text in blocks(page, "python")]:
        environment = os.environ | {"PATH": path}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, command[-1] + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
