"""What the docs' prose points to is there."""

import re
from urllib.parse import unquote, urlsplit

import pytest

from docs import command_line, pages
from docs.pages import PAGES, ROOT
from watchybench.cli.app import COMMANDS


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_and_anchors_resolve(page):
    broken = []
    for link in map(urlsplit, pages.links(page)):
        if not link.scheme:
            path = (ROOT / page).parent / unquote(link.path) if link.path else ROOT / page
            if not path.exists() or (link.fragment and unquote(link.fragment) not in pages.anchors(path)):
                broken.append(link.geturl())
    assert not broken


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_no_row_is_cut_off_from_its_table(page):
    assert not [text for text in pages.paragraphs(page) if text.startswith("|")]


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {urlsplit(link).path for link in pages.links("README.md")}


@pytest.mark.parametrize("page", PAGES)
def test_commands_in_the_prose_have_those_options(page):
    for span in pages.spans(page):
        name, *words = span.removeprefix("watchybench ").split() or [""]
        if name in COMMANDS or (span.startswith("watchybench ") and name.isalpha() and name.islower()):
            named = {word.partition("=")[0] for word in words if word.startswith("--")}
            assert named <= command_line.options(name), span


def test_nothing_is_installed_by_the_projects_name():
    """It is not on PyPI, where that name could be a stranger's."""
    by_name = re.compile(r"watchybench\[|(pipx?|tool) install( -\S+)* ['\"]?watchybench|uvx watchybench")
    files = [*(ROOT / page for page in PAGES), *ROOT.glob("host/**/*.py"), *ROOT.glob("host/**/*.j2")]
    assert not [path for path in files if by_name.search(path.read_text(encoding="utf-8"))]
