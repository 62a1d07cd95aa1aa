import os

IS_SHORT = bool(os.environ.get("TEST_SHORT"))  # the soaks, at a size that fits in CI
