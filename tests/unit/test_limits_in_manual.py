"""The manual states every limit with the value that the code has."""

import re
from pathlib import Path

from kubectl_fluxdiff.support import limits

ROW = re.compile(r"^\|.*\| ([\d,]+) ?(MiB|GiB)?[^|]*\| `([A-Z_]+)` \|$", re.MULTILINE)
UNITS = {"": 1, "MiB": 2**20, "GiB": 2**30}


def test_the_tables_have_every_limit_and_its_value():
    page = (Path(__file__).parents[2] / "docs/untrusted-input.md").read_text()
    stated = {(name, int(number.replace(",", "")) * UNITS[unit]) for number, unit, name in ROW.findall(page)}
    assert stated == {(name, value) for name, value in vars(limits).items() if name.isupper()}
