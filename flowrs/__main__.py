"""Where `flowrs` and `python -m flowrs` begin."""

from flowrs.core import heap


def main() -> None:
    heap.pause_collecting()
    from flowrs import cli  # after the pause, since this imports much of Django

    cli.main()


if __name__ == "__main__":
    main()
