"""Text from the checkout stays text at a terminal."""

from scripts.testbed.manifests import config_map


def test_no_escape_sequence_reaches_the_terminal(site):
    hostile = "\x1b]0;title\x07\x1b[2J\x9b\r\u202e"
    site.applied()
    site.write(
        "apps/conf.yaml",
        config_map("conf", site.namespace, {"a": f"{hostile}\nsecond"}),
        config_map(f"x{hostile}\nerror: forged", site.namespace),
    )
    site.write(f"other/{hostile}.yaml", "kind: [\n")
    commands = [["diff", "apps", "-o", output] for output in ("text", "flux", "json", "yaml", "markdown")]
    for command in (*commands, ["build", "apps"], ["build", "--path=other"]):
        output = site.run(*command).output
        assert output and not set(output) & set("\x1b\x07\x9b\r") and "\nerror: forged" not in output
