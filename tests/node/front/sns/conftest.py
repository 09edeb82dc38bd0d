import pytest

from support import sdk


@pytest.fixture(scope="session")
def sns(shared_cluster):
    return sdk.client(shared_cluster.nodes[0].url, config=sdk.NO_RETRIES, service="sns")
