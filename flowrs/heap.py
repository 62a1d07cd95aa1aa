import gc


def settle() -> None:
    """Once everything is imported. The collector then skips all that, and forked workers go on sharing its pages."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
