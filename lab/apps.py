from django.apps import AppConfig


class LabConfig(AppConfig):
    name = "lab"

    def ready(self) -> None:
        from lab import graph_tools
        from toolbox import registry

        for tool in graph_tools.TOOLS:
            registry.register(tool)
