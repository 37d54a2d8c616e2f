"""The comment job against a real Gitea on loopback. Forgejo is a fork of it, with the same API."""

import json
import re
import secrets
import subprocess
import sys
import time
from pathlib import Path

import pytest
import urllib3

from scripts import tools
from scripts.testbed.local_cluster import free_ports
from scripts.testbed.manifests import config_map
from tests.support.charts import is_listening
from tests.support.review import branch_off

PROJECT = Path(__file__).parents[2]
SETTINGS = """
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


@pytest.fixture
def gitea(repo):
    """Its address, and a token of the user `ada`."""
    (port,), folder = free_ports(1), repo.folder / "gitea"
    folder.mkdir()
    (folder / "app.ini").write_text(SETTINGS.format(port=port))
    command = [tools.conda_programs(tools.GITEA) / "gitea", "--work-path", folder, "--config", folder / "app.ini"]
    repo.call(*command, "migrate")
    login = ["--username=ada", f"--password={secrets.token_hex(12)}", "--email=ada@example.test"]
    said = repo.call(*command, "admin", "user", "create", *login, "--must-change-password=false", "--access-token")
    with subprocess.Popen([*command, "web"], env=repo.env | {"HOME": str(folder)}, stdout=subprocess.DEVNULL) as server:
        try:
            while not is_listening(port):
                assert server.poll() is None, "gitea did not start"
                time.sleep(0.1)
            yield f"127.0.0.1:{port}", re.search("[0-9a-f]{40}", said)[0]
        finally:
            server.kill()


def once_settled(attempt):
    """Gitea takes in a push some time after it has answered."""
    for _ in range(300):
        if found := attempt():
            return found
        time.sleep(0.1)
    pytest.fail("gitea did not take in the push")


def test_one_comment_is_kept_up_to_date(repo, gitea):
    address, token = gitea

    def api(method, path, body=None):
        headers = {"Authorization": f"token {token}"}
        return urllib3.request(method, f"http://{address}/api/v1{path}", json=body, headers=headers).json()

    def push(colour):
        repo.write("apps/conf.yaml", config_map("conf", repo.namespace, {"colour": colour}))
        repo.commit()
        repo.git("push", "--quiet", f"http://ada:{token}@{address}/ada/fleet.git", "main", "topic")

    api("POST", "/user/repos", {"name": "fleet"})
    repo.write("apps/conf.yaml", config_map("conf", repo.namespace))
    branch_off(repo)
    repo.git("update-ref", "refs/remotes/origin/main", "main")
    push("red")
    proposal = {"head": "topic", "base": "main", "title": "Paint"}
    number = once_settled(lambda: api("POST", "/repos/ada/fleet/pulls", proposal).get("number"))
    api("POST", f"/repos/ada/fleet/issues/{number}/comments", {"body": "Looks fine."})
    repo.program = [sys.executable, "-I", PROJECT / "scripts/ci/review.py"]
    for colour in ("red", "green"):
        push(colour)
        once_settled(
            lambda: api("GET", f"/repos/ada/fleet/pulls/{number}")["head"]["sha"] == repo.git("rev-parse", "HEAD")
        )
        request = api("GET", f"/repos/ada/fleet/pulls/{number}")
        (event := repo.folder / "event.json").write_text(json.dumps({"pull_request": request}))
        env = {"GITHUB_EVENT_PATH": event, "GITHUB_API_URL": f"http://{address}/api/v1", "FLUXDIFF_TOKEN": token}
        env |= {"GITHUB_REPOSITORY": "ada/fleet", "FLUXDIFF_ARGS": "--cluster-path cluster"}
        result = repo.run("gitea", env=env)
        assert result.code == 0, result
        theirs, ours = (comment["body"] for comment in api("GET", f"/repos/ada/fleet/issues/{number}/comments"))
        assert theirs == "Looks fine." and f"+  colour: {colour}" in ours
