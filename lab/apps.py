from django.apps import AppConfig


class LabConfig(AppConfig):
    name = "lab"

    def ready(self) -> None:
        from journal.registry import chores
        from lab import graph_tools, workspaces
        from toolbox import registry

        for tool in (*workspaces.TOOLS, *graph_tools.TOOLS):
            registry.register(tool)
        chores.append(workspaces.close_unused)
