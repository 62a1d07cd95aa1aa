"""Translation to and from each provider's format. It also runs in a browser, so it knows no httpx, clock or I/O."""
