from django.apps import AppConfig


class JournalConfig(AppConfig):
    name = "journal"

    def ready(self) -> None:
        from audit import log as audit
        from journal import erasure, registry

        registry.chores += [erasure.expire_still_trees, erasure.erase_what_is_due, audit.sync]
