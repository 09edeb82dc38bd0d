"""An earlier release, taken from git and run with the packages that are installed now."""

import subprocess
import sys
from pathlib import Path

from quorumq.chaos.harness.processes import clean_environment
from support.system import require_tools, unavailable

FIRST_RELEASE = "659bdd5"  # 0.1.0
SECOND_RELEASE = "98c69c4"  # 0.2.0
RELEASED = SECOND_RELEASE

# The working tree is installed under the same names, so each process checks what it has imported.
_LAUNCHER = """\
import sys
from pathlib import Path

from quorumq.node import cli, serve

here = Path(__file__).parent
for name, module in list(sys.modules.items()):
    if name.startswith("quorumq."):
        assert Path(module.__file__).is_relative_to(here), module
{prelude}
cli.main(prog_name="quorumq")
"""
_MODULE = "released_quorumq"


class Release:
    def __init__(self, folder, commit=RELEASED, prelude=""):
        """The prelude runs before each of its commands."""
        require_tools("git", "tar")
        packages = ["client", "cluster", "node"]
        archive = subprocess.run(
            ["git", "archive", "--prefix=quorumq/", commit, *packages],
            cwd=Path(__file__).parents[2],
            capture_output=True,
        )
        if archive.returncode:
            unavailable(f"needs a clone that has commit {commit}: {archive.stderr.decode()}")
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        (folder / f"{_MODULE}.py").write_text(_LAUNCHER.format(prelude=prelude))
        self._environment = {"PYTHONPATH": str(folder)}

    def install_on(self, *nodes):
        """From their next start, the nodes run this release."""
        for node in nodes:
            node.module = _MODULE
            node.environment |= self._environment

    def quorumq(self, *arguments):
        """Run this release's command, which must succeed."""
        command = [sys.executable, "-P", "-m", _MODULE, *map(str, arguments)]
        subprocess.run(command, env=clean_environment() | self._environment, check=True, timeout=60)


def install_working_tree_on(*nodes):
    for node in nodes:
        node.module = "quorumq.node"
        node.environment.pop("PYTHONPATH", None)
