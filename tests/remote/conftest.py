import itertools
import json

import pytest

from toolbox.remote import catalogue, file


@pytest.fixture
def servers(configure, tmp_path):
    """Write the file, and give back what it is read as."""
    numbers = itertools.count()

    def write(content):
        path = tmp_path / f"servers-{next(numbers)}.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        configure(FLOWRS_TOOL_SERVERS=path)
        return file.current()

    return write


@pytest.fixture
def connect(rig, servers):
    def connect(**sections):
        for server in servers(sections).servers.values():
            catalogue.refresh(server)

    return connect
