import pytest

from tests.support.scenes import SCENES


@pytest.fixture
def file(rig, api_client, person, model):
    """File an item, by a scene's name or a model's step, and return it."""

    def file(scene, request="Do the job.", **fields):
        step, usual = SCENES[scene] if isinstance(scene, str) else (scene, {})
        rig.settle()  # or an earlier thread takes the step
        model.script(step)
        api_client.start(request, **usual | fields)
        rig.settle()
        return person.items()[0]

    return file
