import pytest

from tests.authoring.tasks import imported_example, restored_registry


@pytest.fixture(autouse=True)
def _leave_no_task_registered():
    """Other tests list all tasks, and must not find these."""
    with restored_registry():
        yield


@pytest.fixture
def cube_in_bowl():
    """The class of the example's task, which is registered for the length of one test."""
    with imported_example() as task_class:
        yield task_class
