"""The commands of a docs page, run by a shell as they stand there."""

import os
import re
import sys
import textwrap
from pathlib import Path

from support.operator import ROOT


def blocks_in(page, language):
    text = (ROOT / "docs" / page).read_text()
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)
    return list(map(textwrap.dedent, found))


def with_our_commands(**variables):
    return os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | variables
