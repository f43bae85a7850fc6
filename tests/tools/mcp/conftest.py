import pytest

# The SDK keeps the `sys.stderr` of the moment it is imported. That must not be one test's, which is closed after it.
import threadhand_tools.mcp.sdk  # noqa: F401
from tests.tools.mcp.rig import Rig


@pytest.fixture
async def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    await rig.close()
