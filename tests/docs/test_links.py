import re

from tests.docs.manual import PAGES, inline, sections, spans
from tests.processes import ROOT


def targets(path):
    """What a page links to or shows within the project: a file and, maybe, an anchor."""
    for token in inline(PAGES[path], "link_open", "image"):
        address = token.attrs.get("href") or token.attrs["src"]
        if "://" not in address:
            name, _, anchor = address.partition("#")
            yield (path.parent / name).resolve() if name else path, anchor


def test_every_link_leads_to_a_file_and_every_anchor_to_a_heading():
    broken = [
        f"{path.name}: {target.name}#{anchor}"
        for path in PAGES
        for target, anchor in targets(path)
        if not target.exists() or (anchor and anchor not in sections(PAGES[target]))
    ]
    assert broken == []


def test_the_readme_links_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {target for target, _ in targets(readme)} == {readme}


def test_every_source_file_that_is_named_exists():
    folders = ("benchmarks", "ctxgc", "static", "templates", "tests")
    files = "\n".join(f"/{f.relative_to(ROOT)}" for top in folders for f in (ROOT / top).rglob("*"))
    named = {
        span
        for tokens in PAGES.values()
        for span in spans(tokens)
        if re.fullmatch(r"[\w/-]+\.(py|html|css|js)", span) and not span.startswith("src/")
    }
    assert "engine/plan.py" in named
    assert [name for name in named if f"/{name}" not in files] == []
