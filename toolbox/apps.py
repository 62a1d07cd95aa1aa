from django.apps import AppConfig


class ToolboxConfig(AppConfig):
    """It is installed after the apps that register tools, so that the operator's names are checked against theirs."""

    name = "toolbox"

    def ready(self) -> None:
        from flowrs import advice
        from flowrs.config import config
        from journal.registry import chores
        from review.kinds import kinds
        from toolbox import operator, registry
        from toolbox.approvals import Approval
        from toolbox.mcp.connector import Mcp
        from toolbox.remote import catalogue, connector, file

        kinds["approval"] = Approval()
        operator.load(config().tools)
        file.current()  # so that a mistake stops the start
        connector.connectors["mcp"], registry.remote = Mcp(), catalogue.tools
        chores.append(catalogue.refresh_what_is_due)
        advice.from_apps.append(catalogue.prepare)
