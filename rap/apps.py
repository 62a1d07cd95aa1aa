from django.apps import AppConfig


class RapConfig(AppConfig):
    name = "rap"
    verbose_name = "RAP and MCP"

    def ready(self) -> None:
        from journal import errands, registry
        from journal.outbox.channels import channels
        from lab import graphs
        from rap import callbacks, calls, models, subscriptions, task_tools
        from toolbox.registry import register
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
