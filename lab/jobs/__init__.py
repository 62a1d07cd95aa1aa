"""The lab's slow tools. Each call is a task of its own, whose work an engine does in a subprocess."""
