"""Ignore patterns as go-git matches them."""

import pytest

from kubectl_fluxdiff.sources.ignore_rules import is_hidden, parse_rules, split_lines


@pytest.mark.parametrize(
    ("pattern", "path", "hidden"),
    [
        ("*.yaml", "a/b/c.yaml", True),
        ("b", "a/b/c.yaml", True),
        ("/b", "a/b/c.yaml", False),
        ("a/b", "x/a/b", False),
        ("b/", "a/b", False),
        ("b/", "a/b/", True),
        ("a/*", "a/", False),
        ("a/*/", "a/file", False),
        ("**", "a", True),
        ("/**", "a", False),
        ("a/**", "a", True),
        ("a/**/", "a", False),
        ("a/**/b", "a/b", True),
        ("a/**/b", "a/x/y/b", True),
        ("a/**//b", "a/x/b", False),
        ("a/**.yaml", "a/b.yaml", False),
        ("**.yaml", "a/b.yaml", True),
        ("**/test/*.yaml", "a/test/b.yaml", True),
        ("**/test/*.yaml", "test/x/test/b.yaml", False),
        ("[!a].yaml", "b.yaml", False),
        ("[!a].yaml", "a.yaml", True),
        ("[^a].yaml", "b.yaml", True),
        ("a[^x]b", "a/b", False),
        ("[^]", "^", False),
        ("[a-]", "a", False),
        ("a[", "a[", False),
        ("a  ", "a", True),
        ("a\\ ", "a ", True),
        ("a\t", "a", False),
        (" a", "a", False),
        ("\\#a", "#a", True),
        ("#a", "#a", False),
        ("./a", "a", False),
    ],
)
def test_what_a_pattern_hides(pattern, path, hidden):
    assert is_hidden(parse_rules([pattern], ""), path.removesuffix("/"), path.endswith("/")) is hidden


@pytest.mark.parametrize(("path", "hidden"), [("apps/x", True), ("apps", False), ("apps-old/x", False)])
def test_a_rule_holds_only_below_its_folder(path, hidden):
    assert is_hidden(parse_rules(["*"], "", "apps"), path, True) is hidden


def test_a_malformed_pattern_is_still_a_rule():
    assert len(parse_rules(["[", "# comment", " \t"], "")) == 1


def test_only_a_line_feed_ends_a_line():
    assert list(split_lines("a\r\nb\rc\fd\u2028e\r\r\nf")) == ["a", "b\rc\fd\u2028e\r", "f"]


def test_an_overlong_line_ends_the_rules():
    assert list(split_lines(f"a\n{'x' * 70_000}\nb")) == ["a"]
