"""The manual agrees with the program: its links, its quoted messages and its commands."""

import ast
import re

import pytest

from support import command_reference
from support.operator import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "deploy/README.md"]
NOT_IN_OUR_SOURCE = {"CERTIFICATE_VERIFY_FAILED"}  # OpenSSL says this


def without_code(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors_of(page):
    headings = re.findall("^#+ (.*)", without_code(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def source_files():
    return [
        file
        for top in ("chaos", "client", "cluster", "node")
        for file in (ROOT / top).rglob("*.py")
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", without_code(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_every_file_that_the_architecture_names_exists():
    files = [str(file) for file in (*source_files(), *(ROOT / "tests").rglob("*.py"))]
    names = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/architecture.md").read_text())
    assert [name for name in names if not any(f"/{name}" in file for file in files)] == []


def test_every_symptom_quotes_what_the_program_says():
    texts = [
        node.value
        for file in source_files()
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    page = (ROOT / "docs/troubleshooting.md").read_text()
    first_cells = " ".join(re.findall(r"^\|([^|]*)\|", page, re.MULTILINE))
    quoted = set(re.findall("`([^`]+)`", first_cells)) - NOT_IN_OUR_SOURCE
    assert len(quoted) > 20
    assert [each for each in quoted if not any(each in text for text in texts)] == []


def test_the_reference_of_commands_is_their_present_help():
    remedy = "Run `python -P tests/support/command_reference.py`."
    assert command_reference.PAGE.read_text() == command_reference.text(), remedy
