"""Connects the apps, once Django has loaded them all."""

from django.apps import AppConfig

from flowrs.core import heap


class FlowrsConfig(AppConfig):
    name = "flowrs"

    def ready(self) -> None:
        from flowrs import checks, wiring  # noqa: F401 (importing `checks` registers them)

        wiring.connect()
        heap.resume_collecting()
