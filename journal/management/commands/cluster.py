import os
import sys
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from flowrs import heap, tls
from journal import registry
from journal.cluster.sentinel import AllOrNothing


class Command(BaseCommand):
    help = "One django-q2 cluster, as `serve` and `worker` start it. Use one of those."
    requires_system_checks = []

    def handle(self, *arguments: Any, **options: Any) -> None:
        if os.getsid(0) != os.getpid():  # it ends by killing its own process group
            raise CommandError("Run `flowrs worker`, which starts and watches the cluster.")
        # A tool that computes must not keep a slice, and the journal's lock, waiting 5 ms at each statement.
        sys.setswitchinterval(0.0005)
        tls.trust()
        for load in registry.before_forking:
            load()
        heap.settle()
        AllOrNothing().start()
