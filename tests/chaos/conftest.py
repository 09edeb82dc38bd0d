import os

import pytest


@pytest.fixture
def planted(tmp_path):
    """Gives the environment in which every Python process runs this line of code first."""

    def plant(line):
        (tmp_path / "bug").mkdir()
        imports = "from quorumq.cluster.disk.log import Log\n"
        imports += "from quorumq.cluster.disk.files import DiskFile\n"
        (tmp_path / "bug/sitecustomize.py").write_text(imports + line)
        return os.environ | {"PYTHONPATH": str(tmp_path / "bug")}

    return plant
