from django.apps import AppConfig


class LabConfig(AppConfig):
    name = "lab"

    def ready(self) -> None:
        from flowrs import advice
        from journal.registry import chores, kinds
        from lab import extra, graph_tools, recordings, workspaces
        from lab.instruments import leases, tools, watching
        from lab.jobs import building, kind, streams, trade, twins, withholding
        from toolbox import registry
        from toolbox.sources import sources

        kinds[kind.KIND] = kind.JobKind()
        trade.trades.update(building.TRADES | twins.TRADES | streams.TRADES)
        chores += [workspaces.close_unused, recordings.erase_unused, kind.free_lost_places, kind.call_the_next]
        for tool in (*workspaces.TOOLS, *graph_tools.TOOLS, withholding.RELEASE):
            registry.register(tool)

        extras = [*building.TOOLS, *twins.TOOLS, *streams.TOOLS, *leases.TOOLS, *tools.TOOLS]
        watches = {each.name: each for each in (twins.WatchTwin(), streams.WatchStreams(), watching.WatchLimits())}
        if cause := extra.why_not():
            registry.absent.update(dict.fromkeys([*(tool.name for tool in extras), *watches], cause))
            advice.from_apps.append(lambda: [f"{cause} So it offers no builds, twins, proofs, instruments or LSL."])
            return
        for tool in extras:
            registry.register(tool)
        sources.update(watches)
