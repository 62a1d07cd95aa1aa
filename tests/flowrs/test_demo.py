"""The demo keeps out of a journal that is in real use."""

import pytest
from django.core.management import CommandError

from flowrs.management.commands.demo import Command
from tests.support.factories import UserFactory


def test_it_adds_no_admin_to_a_journal_that_it_did_not_begin(rig):
    UserFactory(username="ada")
    with pytest.raises(CommandError, match="would add an admin"):
        Command().prepare()


def test_its_simulated_model_takes_over_no_thread_of_a_real_one(rig, api_client, model, configure):
    UserFactory(username="demo")
    api_client.start()
    rig.settle()
    configure(FLOWRS_THREADS_ENDPOINT="", FLOWRS_THREADS_MODEL="simulated")
    with pytest.raises(CommandError, match="real model's threads"):
        Command().prepare()
