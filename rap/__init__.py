"""The doors for other runtimes: the Reactive Agent Protocol, and MCP. A call through either is a durable task."""
