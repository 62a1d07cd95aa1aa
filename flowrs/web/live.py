"""The socket that tells a page to fetch itself again. It carries no data, and only a person gets even that."""

from importlib import import_module
from typing import Any
from urllib.parse import parse_qs, urlsplit

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from channels.sessions import CookieMiddleware
from django.conf import settings
from django.contrib.auth import get_user
from django.http import HttpRequest
from django.http.request import split_domain_port, validate_host

from flowrs import actors
from flowrs.config import config
from flowrs.web.changes import EVERYTHING, PAGES, changes


class Hints(AsyncWebsocketConsumer):  # type: ignore[misc]
    groups = [PAGES]

    async def connect(self) -> None:
        self.subjects = set(parse_qs(self.scope["query_string"].decode()).get("on", ()))
        if self.scope["path"] == "/live" and config().journal and self._is_our_page() and await self._is_a_person():
            changes.listen()
            await self.accept()
        else:
            await self.close()

    async def changed(self, message: dict[str, Any]) -> None:
        subjects = set(message["subjects"])
        if EVERYTHING in self.subjects | subjects or self.subjects & subjects:
            await (self.send(text_data="changed") if await self._is_a_person() else self.close())

    def _is_our_page(self) -> bool:
        """A browser sends cookies with any site's socket, so only the Origin tells ours apart."""
        headers = {name.decode(): value.decode("latin-1") for name, value in self.scope["headers"]}
        host, origin = headers.get("host", ""), headers.get("origin")
        public = urlsplit(config().public_url or "")
        ours = {f"http://{host}", f"https://{host}", f"{public.scheme}://{public.netloc}"}
        return origin in ours and validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)

    @database_sync_to_async  # type: ignore[untyped-decorator]
    def _is_a_person(self) -> bool:
        """Read afresh each time, since they may have signed out or lost the role."""
        request = HttpRequest()
        key = self.scope["cookies"].get(settings.SESSION_COOKIE_NAME)
        request.session = import_module(settings.SESSION_ENGINE).SessionStore(key)
        return actors.of_user(get_user(request)) is not None


application = CookieMiddleware(Hints.as_asgi())
