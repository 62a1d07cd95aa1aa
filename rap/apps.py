from django.apps import AppConfig


class RapConfig(AppConfig):
    name = "rap"
    verbose_name = "RAP and MCP"

    def ready(self) -> None:
        from flowrs.web.handler import when_too_large
        from journal import errands, registry
        from journal.outbox.channels import channels
        from lab import graphs
        from rap import callbacks, calls, models, subscriptions, task_tools
        from rap.client import callbacks as answers
        from rap.client import connector, kind, sending
        from toolbox.registry import register
        from toolbox.remote.connector import connectors
        from toolbox.sources import sources

        callbacks.listed()  # so that a bad entry stops the start
        channels[callbacks.CHANNEL] = callbacks.Callbacks()
        registry.kinds[models.CALL] = calls.CallKind()
        registry.kinds[models.SUBSCRIPTION] = subscriptions.SubscriptionKind()
        errands.follow_phases.add(models.CALL)
        registry.when_watched_saves.append(task_tools.tell_watchers)
        registry.chores.append(task_tools.look_at_the_watched)
        graphs.users.append(calls.uses_graph)
        register(task_tools.TASK_READ)
        sources[task_tools.WatchTask.name] = task_tools.WatchTask()

        connectors["rap"], registry.kinds[models.REMOTE] = connector.Rap(), kind.RemoteKind()
        channels.update({sending.NOTICES: sending.Notices(), sending.CHOICES: sending.Choices()})
        registry.when_ended.append(sending.close_group)
        when_too_large.append(answers.too_large)
