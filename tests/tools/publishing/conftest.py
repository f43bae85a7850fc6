from tests.tools.workspace.conftest import home, thread, upstream  # noqa: F401
