import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from django.urls import URLResolver, get_resolver

from tests.support.server import clean_environment
from threads.machine import own_tools
from toolbox import wired

ROOT = Path(__file__).parents[2]
PAGES = sorted((ROOT / "docs").rglob("*.md"))
DOCS = "\n".join(page.read_text() for page in PAGES)
GENERATE = ROOT / "tools/docs/generate"


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(GENERATE))


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def routes(patterns, prefix="/"):
    for each in patterns:
        route = prefix + re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", str(each.pattern))
        if isinstance(each, URLResolver) and route != "/admin/":
            yield from routes(each.url_patterns, route)
        else:
            yield route


def test_every_route_is_named():
    served = {route.replace("{secret}", "SECRET") for route in routes(get_resolver().url_patterns)}
    assert "/api/threads/{id}" in served
    assert served - set(re.findall(r"/[\w./{}-]*", DOCS)) == set()


def test_the_generated_reference_is_up_to_date_whatever_the_environment(tmp_path):
    (tmp_path / ".env").write_text("FLOWRS_JOURNAL=journal.db\nFLOWRS_WORKERS=many\n")
    environment = clean_environment(COLUMNS="20", LC_ALL="C", FLOWRS_MCP_HTTP_PROFILE="off", FLOWRS_DRAIN_S="soon")
    command = [sys.executable, GENERATE, "--check"]
    checked = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr


def test_the_generator_rewrites_its_blocks_and_leaves_the_rest(generator):
    page = "Before.\n<!-- generated: settings * -->\nStale.\n<!-- end generated -->\nAfter.\n"
    filled = generator["filled"]("settings", page)
    assert "Stale." not in filled
    assert "| `FLOWRS_DRAIN_S` | `10` |" in filled
    assert filled.startswith("Before.\n")
    assert filled.endswith("\nAfter.\n")


@pytest.mark.parametrize(
    ("globs", "cause"), [("FLOWRS_*", "add ANTHROPIC_API_KEY"), ("* GONE", "GONE matches nothing")]
)
def test_the_generator_refuses_a_page_that_lacks_a_name_or_has_one_too_many(generator, globs, cause):
    with pytest.raises(generator["CannotGenerate"], match=cause):
        generator["filled"]("settings", f"<!-- generated: settings {globs} -->\n<!-- end generated -->")


def test_the_reference_has_every_built_in_tool_that_a_server_offers():
    sections = re.findall(r"(?m)^### `(\w+)`", (ROOT / "docs/reference/tools.md").read_text())
    assert sorted(sections) == sorted({*wired.tools, *wired.unavailable, *wired.event_sources, *own_tools.TOOLS})


@pytest.mark.parametrize(
    "page",
    [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("examples/*/README.md")), *PAGES],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_every_relative_link_and_anchor_resolves(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
