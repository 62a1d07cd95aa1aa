import socket

import pytest
from django.db import transaction

from journal.outbox import lanes, resolving
from journal.outbox.channels import Channel, channels
from journal.outbox.models import Delivery
from tests.support.receiver import Receiver


class Loopback(Channel):
    keep_given_up_s = 0

    def __init__(self):
        self.ended = []

    def may_dial(self, origin, address):
        return str(address) == "127.0.0.1"

    def finished(self, about, delivered):
        self.ended.append((about, delivered))


@pytest.fixture
def channel(monkeypatch):
    monkeypatch.setitem(channels, "test", Loopback())
    return channels["test"]


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def send(rig, channel, receiver):
    def send(body="{}", url=None):
        with transaction.atomic():
            lane = lanes.send("test", url or receiver.url, body, about="job", owner="agent", label="result")
        return Delivery.objects.get(lane=lane)

    return send


class Network:
    """Each lookup takes the next of `answers`, and each connection is noted and refused."""

    def __init__(self):
        self.answers, self.looked_up, self.dialled = [], [], []

    def look_up(self, name):
        self.looked_up.append(name)
        return self.answers.pop(0)

    def connect(self, address, *_, **__):
        self.dialled.append(address)
        raise ConnectionRefusedError


@pytest.fixture
def network(monkeypatch):
    network = Network()
    monkeypatch.setattr(resolving, "look_up", network.look_up)
    monkeypatch.setattr(socket, "create_connection", network.connect)
    return network
