"""Links between the manual's pages, and into the tree."""
import re

import pytest
from pages import PAGES, ROOT, prose


def links(page):
    return re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    assert set(others) - {ROOT / path for path, _ in links(readme)} == set()


def test_the_index_leads_to_every_page():
    index = ROOT / "docs/README.md"
    assert set(PAGES[1:]) - {index.parent / path for path, _ in links(index)} == {index}
