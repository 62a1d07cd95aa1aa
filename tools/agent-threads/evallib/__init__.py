"""The evaluation of interleaved events."""
