"""Editing a block scalar's header, while the rest of the text stays as it was written."""

import pytest

from kubectl_fluxdiff.gocompat import yamlio


@pytest.mark.parametrize("header", ["|", ">", "|+", "|2", "|2+", "|+2", "|-", "!!str &name | # a comment |"])
def test_only_the_last_block_loses_its_newline(header):
    text = f"first: |\n  größe 🙂\nvalueless:\nlast: {header}\n  inner: |\n"
    stripped = yamlio.strip_last_block(text)
    assert yamlio.load(stripped) == {"first": "größe 🙂\n", "valueless": None, "last": "inner: |"}
    assert "valueless:\n" in stripped
