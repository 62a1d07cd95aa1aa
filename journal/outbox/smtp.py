"""One attempt at a mail, through the operator's mail server. Its password stays in the settings, and in no row."""

import json
import re
import smtplib
import socket
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import getaddresses
from typing import Any
from urllib.parse import unquote

from django.core.exceptions import ValidationError
from django.core.mail import EmailMessage
from django.core.mail.backends.smtp import EmailBackend
from django.core.validators import validate_email

from flowrs.core.config import BadSetting, config
from flowrs.core.text import to_json
from journal.outbox import sender, urls
from journal.outbox.models import Error
from journal.outbox.policy import Message
from journal.outbox.sender import AttemptResult

DEFAULT_PORTS = {"smtp": 25, "smtp+tls": 587, "smtps": 465}
ACCEPTED, LOGIN_REQUIRED = 250, 530

_URL = re.compile(r"(?:(?P<user>[^:/?#@]+):(?P<password>[^/?#@]+)@)?(?P<authority>[^/?#@]+)/?")


@dataclass(frozen=True)
class Server:
    scheme: str
    host: str
    port: int
    user: str = field(repr=False)
    password: str = field(repr=False)

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{urls.bracketed(self.host)}:{self.port}"


def is_origin(url: str) -> bool:
    return url.partition("://")[0] in DEFAULT_PORTS


def server() -> Server | None:
    """The mail server of the settings, if they have one. Raises BadSetting."""
    if not (url := config().email_url):
        return None
    try:
        found = parse(url)
    except ValueError as error:
        raise BadSetting(f"FLOWRS_EMAIL_URL: {error}") from None
    if not (config().email_from or "").isprintable() or not is_address(_own_address()):
        example = "flowrs@example.com or flowRS <flowrs@example.com>"
        raise BadSetting(f"FLOWRS_EMAIL_FROM: must be one address when FLOWRS_EMAIL_URL is set, such as {example}")
    return found


def parse(url: str) -> Server:
    """Parse a mail server's URL, or raise a `ValueError` whose message quotes no part of it."""
    scheme, _, rest = url.partition("://")
    if scheme not in DEFAULT_PORTS:
        raise ValueError("must start with smtp://, smtp+tls:// or smtps://")
    if not (parts := _URL.fullmatch(rest)):
        raise ValueError("must end in HOST:PORT or USER:PASSWORD@HOST:PORT; percent-encode any @ / ? # in a password")
    user, password = unquote(parts["user"] or ""), unquote(parts["password"] or "")
    if not re.fullmatch("[ -~]*", user + password):
        raise ValueError("must have a user name and a password in printable ASCII")
    target = urls.parse(f"http://{parts['authority']}")
    port = target.port if re.search(r":\d+$", parts["authority"]) else DEFAULT_PORTS[scheme]
    return Server(scheme, target.host, port, user, password)


def is_address(text: str) -> bool:
    with suppress(ValidationError):
        validate_email(text)
        return True
    return False


def body(to: str, subject: str, text: str) -> bytes:
    """A mail in the form that `send` takes."""
    return to_json({"to": to, "subject": subject, "text": text}).encode()


def send(message: Message) -> AttemptResult:
    """Hand one mail to the server. Of a failure only its class and code are kept: its text may quote the password."""
    began, mail, via = time.monotonic(), json.loads(message.body), server()
    if not via:
        return AttemptResult(Error.UNLISTED, duration_ms=0)
    if not is_address(mail["to"]):
        return AttemptResult(Error.BOUNCED, duration_ms=0)
    headers = {
        "Message-ID": f"<{message.id}@{_own_address().rpartition('@')[2].encode('idna').decode()}>",
        "Auto-Submitted": "auto-generated",  # so that no out-of-office reply comes back
    }
    email = EmailMessage(mail["subject"], mail["text"], config().email_from, [mail["to"]], headers=headers)
    backend, outcome = _Backend(via), AttemptResult("", ACCEPTED)
    try:
        backend.open()
        backend.send_messages([email])
    except OSError as error:
        outcome = _classify(error, is_open=bool(backend.connection))
    except ValueError:  # an address that is valid to Django's forms and cannot be put in a header
        outcome = AttemptResult(Error.BOUNCED)
    finally:
        with suppress(OSError):  # the mail has been accepted or refused by now, whatever QUIT is answered
            backend.close()
    return outcome._replace(duration_ms=round((time.monotonic() - began) * 1000))


class _Backend(EmailBackend):
    """Django's backend, which verifies certificates, with one deadline for all of the server's replies together."""

    def __init__(self, via: Server) -> None:
        tls: dict[str, Any] = {"use_tls": via.scheme == "smtp+tls", "use_ssl": via.scheme == "smtps"}
        super().__init__(via.host, via.port, via.user, via.password, timeout=int(sender.CONNECT_S), **tls)

    @property
    def connection_class(self) -> Any:
        ends = time.monotonic() + sender.DEADLINE_S

        class Connection(super().connection_class):  # type: ignore[misc]
            def getreply(self) -> Any:
                self.sock.settimeout(max(ends - time.monotonic(), 0.001))
                return super().getreply()

        return Connection


def _classify(error: OSError, is_open: bool) -> AttemptResult:
    """Only a 5xx for the recipient or the message is final. The rest is the server's or the settings', and may pass."""
    match error:
        case smtplib.SMTPRecipientsRefused():
            ((code, _),) = error.recipients.values()
        case smtplib.SMTPResponseException():
            code = error.smtp_code
        case ssl.SSLError():
            return AttemptResult(Error.TLS)
        case smtplib.SMTPServerDisconnected() if is_open:
            return AttemptResult(Error.TIMEOUT if isinstance(error.__context__, TimeoutError) else Error.BROKEN)
        case smtplib.SMTPException() if not isinstance(error, smtplib.SMTPServerDisconnected):
            return AttemptResult(Error.TLS if "STARTTLS" in str(error) else Error.LOGIN)  # it offers none that fits
        case _:
            return AttemptResult(Error.DNS if isinstance(error, socket.gaierror) else Error.CONNECT)
    if not 200 <= code < 600:
        return AttemptResult(Error.BROKEN)
    if isinstance(error, smtplib.SMTPAuthenticationError) or code == LOGIN_REQUIRED:
        return AttemptResult(Error.LOGIN, code)
    is_final = code >= 500 and isinstance(error, smtplib.SMTPRecipientsRefused | smtplib.SMTPDataError)
    return AttemptResult(Error.BOUNCED if is_final else Error.STATUS, code)


def _own_address() -> str:
    """The address in FLOWRS_EMAIL_FROM, or blank unless it has exactly one."""
    found = getaddresses([config().email_from or ""])
    return found[0][1] if len(found) == 1 else ""
