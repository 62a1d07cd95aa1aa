"""The roots that every outgoing connection trusts."""

import ssl
from functools import cache

import httpx


@cache
def trust() -> ssl.SSLContext:
    return httpx.create_ssl_context()  # loading the roots takes most of 0.1 s
