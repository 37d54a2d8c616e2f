"""How tests/cluster/test_docs.py reads a page."""

import pytest

from tests.support.manual import Example, examples, matches


def test_each_command_of_a_console_block_has_its_own_output():
    page = "```console\n$ cd a\n$ kubectl fluxdiff diff\none\n$ kubectl fluxdiff check\ntwo\n```\n"
    assert list(examples(page)) == [
        Example("kubectl fluxdiff diff", ("cd a",), "one\n"),
        Example("kubectl fluxdiff check", ("cd a",), "two\n"),
    ]


def test_a_shell_block_gives_our_commands_without_comments_or_line_breaks():
    page = "```sh\nmake dist\nkubectl fluxdiff diff \\\n  --helm   # all\n```\n"
    assert list(examples(page)) == [Example("kubectl fluxdiff diff --helm")]


@pytest.mark.parametrize("expected", ["a\nb 1\nc", "a\nb …\nc", "a\n…", "…\nc", "a\n…\nb 1\nc"])
def test_an_ellipsis_stands_for_what_is_left_out(expected):
    assert matches(expected, "a\nb 1\nc\n")


@pytest.mark.parametrize("expected", ["", "a\nc", "a\nb 1", "a…c", "a\nb .\nc", "c\n…\na"])
def test_nothing_else_may_be_left_out(expected):
    assert not matches(expected, "a\nb 1\nc\n")
