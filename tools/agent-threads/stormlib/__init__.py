"""The parts of the storm. docs/storm.md says what it does."""
