from django.apps import AppConfig
from django.core import checks


class FlowrsConfig(AppConfig):
    name = "flowrs"

    def ready(self) -> None:
        from flowrs import advice

        checks.register(advice.for_deployment, deploy=True)
