from django.apps import AppConfig


class ToolboxConfig(AppConfig):
    """It is installed after the apps that register tools, so that the operator's names are checked against theirs."""

    name = "toolbox"

    def ready(self) -> None:
        from flowrs.config import config
        from review.kinds import kinds
        from toolbox import operator
        from toolbox.approvals import Approval

        kinds["approval"] = Approval()
        operator.load(config().tools)
