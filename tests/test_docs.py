"""Runs each page's samples in order, in a scratch folder, and follows its links."""

import re
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from command import regretless
from serving import Server, eventually, need
from stand_ins import STAND_INS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
RUN_ELSEWHERE = {"demo", "serve"}  # each has tests of its own
ADDRESS = "localhost:8000"


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each_page([page for page in PAGES if BLOCK.search(page.read_text("utf-8"))])
@pytest.mark.slow
def test_samples_run(page, tmp_path, monkeypatch, request):
    text, names = page.read_text("utf-8"), {"__name__": "sample"}
    monkeypatch.chdir(tmp_path)
    if ADDRESS in text:
        need(shutil.which("curl"), "curl")
        server = Server("regretless.db", tmp_path / "server.log")
        request.addfinalizer(server.kill)
        eventually(lambda: "learning here" in server.log.read_text())
        text = text.replace(ADDRESS, server.address.removeprefix("http://"))
    for name, make in STAND_INS.items():
        if name in text:
            make(tmp_path / name)
    for language, code in BLOCK.findall(text):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            words = shlex.split(line, comments=True)
            if words[:1] == ["curl"]:
                assert "127.0.0.1:" in line, "a sample may call only the test's own server"
                subprocess.run([*words, "--fail", "--noproxy", "*"], check=True)
            elif words[:1] == ["sleep"]:
                time.sleep(float(words[1]))
            elif words[:1] == ["regretless"] and words[1] not in RUN_ELSEWHERE:
                ran = regretless(*words[1:])
                assert ran.status == 0, f"{line}\n{ran.err}"


@each_page(PAGES)
def test_links_lead_somewhere(page):
    for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / link if link else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], link
