"""The manual is in step with the code, and with itself."""

import re

import pytest

from tests.manual import reference
from tests.manual.reference import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(*patterns):
    return "\n".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))


def test_the_reference_is_what_the_code_gives():
    assert reference.PAGE.read_text() == reference.render(), "run python -m tests.manual.reference"


def test_the_reference_has_every_annotation_that_is_used():
    source = text_of("webhook/**/*.py", "manifests/**/*.yaml")
    used = set(re.findall(r"(?<![\w.])kubeballast\.io/([a-z-]+)\b(?!\d)", source))
    assert used == set(reference.ANNOTATIONS)


def test_every_metric_that_a_page_names_exists():
    known = {row[0].strip("`") for row in reference.metrics()}
    named = set(re.findall(r"`(ballast_\w+)[`{]", text_of("README.md", "docs/*.md")))
    assert {re.sub(r"_(bucket|count|sum)$", "", name) for name in named} - known == set()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
