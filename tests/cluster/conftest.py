import os
from unittest.mock import patch

import pytest

from pipelines.sandbox.s3 import s3_server


@pytest.fixture
def s3():
    with s3_server() as server, patch.dict(os.environ, server.environment):
        yield server
