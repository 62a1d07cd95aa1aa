from django.apps import AppConfig


class JournalConfig(AppConfig):
    name = "journal"

    def ready(self) -> None:
        from audit import log as audit
        from journal import artefacts, erasure, errands, registry
        from journal.outbox import kind, models, turns, upkeep

        registry.kinds[models.KIND] = kind.LaneKind()
        registry.when_ended.append(errands.end_those_of)
        registry.when_erased.append(artefacts.erase)
        registry.chores += [erasure.expire_still_trees, erasure.erase_what_is_due, audit.sync]
        registry.chores += [turns.call_the_overlooked, upkeep.end_abandoned_lanes, upkeep.prune_settled]
        registry.chores += [upkeep.erase_kept_bodies, upkeep.forget_settled_bodies]
