from django.apps import AppConfig


class ThreadsConfig(AppConfig):
    name = "threads"

    def ready(self) -> None:
        from journal import errands, registry
        from lab import graphs
        from threads import actions, host, turns
        from threads.machine import own_tools
        from threads.providers.choice import has_a_price
        from toolbox.registry import reserved

        registry.kinds[host.KIND] = host.ThreadKind()
        errands.room_checks[host.KIND] = host.has_room
        registry.chores += [host.wake_those_without_a_model, turns.call_next]
        registry.before_forking.append(has_a_price)
        graphs.users.append(actions.uses_graph)
        reserved.update(own_tools.TOOLS, [own_tools.INJECTED])
