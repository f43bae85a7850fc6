import os
from pathlib import Path

import pytest


@pytest.fixture
def home(isolated_environment):
    return Path(os.environ["THREADHAND_HOME"])
