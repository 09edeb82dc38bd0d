import pytest

from support.keys import keyed_cluster


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    """For tests that break nothing."""
    rights = {"filed": {"send": ["*"]}, "doomed": {"monitor": ["*"]}}
    with keyed_cluster(tmp_path_factory.mktemp("keyed"), rights) as cluster:
        yield cluster.start()
