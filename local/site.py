"""The static site, file by file, and the view that serves it."""

import io
import mimetypes
import zipfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from django import template
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import conditional_page, require_safe

from flowrs.core.errors import ApiError, not_found
from local import parts

ROOT = Path(__file__).parent.parent
PYTHON = [
    "flowrs/core/actors.py",
    "flowrs/core/ids.py",
    "flowrs/core/retry_after.py",
    "flowrs/core/text.py",
    "flowrs/core/web/hidden.py",
    "flowrs_sdk/call.py",
    "flowrs_sdk/decorator.py",
    "flowrs_sdk/text.py",
    "lab/graph/**/*.py",
    "lab/plots.py",
    "local/tab/*.py",
    "review/halts.py",
    "threads/machine/*.py",
    "threads/providers/wire/*.py",
    "threads/timeline.py",
    "toolbox/gate.py",
]

register = template.Library()
register.simple_tag(parts.are_cached, name="local_is_offered")


def files() -> dict[str, Callable[[], bytes]]:
    """Each file of the site by name, with a function that gives its content."""
    shared = [ROOT / "flowrs/static/flowrs" / name for name in ("base.css", "pages.css", "icon.svg", "decisions.js")]
    paths = {path.name: path for path in (*shared, *(ROOT / "local/page").iterdir())} | parts.paths()
    generated: dict[str, Callable[[], bytes]] = {"python.zip": python_zip, "parts/NOTICE.txt": parts.notice().encode}
    return {name: path.read_bytes for name, path in paths.items()} | generated


@cache
def python_zip() -> bytes:
    """A zip of the Python that the tab runs. Outside local/tab/, these are the files that the server runs."""
    sources = {path.relative_to(ROOT) for pattern in PYTHON for path in ROOT.glob(pattern)}
    sources |= {package / "__init__.py" for path in sources for package in path.parents[:-1]}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path in sorted(sources):
            archive.writestr(zipfile.ZipInfo(path.as_posix()), (ROOT / path).read_bytes(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


@require_safe
@conditional_page
def file(request: HttpRequest, name: str = "index.html") -> HttpResponse:
    """Serve one file, to anyone: the site holds nobody's data, and asks this server for nothing else."""
    if not (read := files().get(name)):
        raise not_found("file")
    if not parts.are_cached():
        raise ApiError(503, "This page's third-party parts are not here yet. Run `flowrs export-local DIR` once.")
    # The page carries the rest of its policy, so that it has it on any host.
    headers = {"Content-Security-Policy": "frame-ancestors 'none'", "Cache-Control": "no-cache"}
    return HttpResponse(read(), mimetypes.guess_type(name)[0], headers=headers)
