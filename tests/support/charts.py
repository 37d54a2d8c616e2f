"""Small charts, the HelmReleases that install them, and the servers that hold them."""

import base64
import contextlib
import socket
import subprocess
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler

import yaml

from scripts.testbed.local_cluster import free_ports
from scripts.testbed.manifests import manifest
from tests.support.servers import LoopbackServer

SETTINGS = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
"""


def settings(**templates):
    """The template of a ConfigMap named after the release, with one entry for each expression."""
    return SETTINGS + "".join(f"  {key}: {{{{ {expression} | quote }}}}\n" for key, expression in templates.items())


def write_chart(repo, *templates, name="web", version="1.0.0", values=None, folder=None, **metadata):
    folder = folder or f"charts/{name}"
    repo.write(f"{folder}/Chart.yaml", {"apiVersion": "v2", "name": name, "version": version, **metadata})
    repo.write(f"{folder}/values.yaml", values or {})
    repo.write(f"{folder}/templates/objects.yaml", *templates)
    return repo.root / folder


def helm_release(repo, name="web", *, chart="./charts/web", source=("GitRepository", "fleet"), options=None, **spec):
    """`options` go into `spec.chart.spec`, and other keywords into `spec`."""
    if "chartRef" not in spec:
        reference = {"kind": source[0], "name": source[1]}
        spec["chart"] = {"spec": {"chart": chart, "sourceRef": reference, **(options or {})}}
    return manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, repo.namespace, spec={"interval": "1m", **spec})


def flux_source(repo, kind, name, **spec):
    return manifest("source.toolkit.fluxcd.io/v1", kind, name, repo.namespace, spec={"interval": "1m", **spec})


def use_helm(repo, program):
    repo.wrap("helm", f'exec "{program}" "$@"')


def package(repo, folder, version, *templates, name="web"):
    """Add a chart to the repository in `folder`, and return its archive."""
    chart = write_chart(repo, *templates, name=name, version=version, folder=f"../packaged/{name}")
    repo.call("helm", "package", chart, "--destination", folder)
    repo.call("helm", "repo", "index", folder)
    return folder / f"{name}-{version}.tgz"


def helm_install(site, release, chart, values):
    """Install with the real helm, as the harness, whose writes the audit allows."""
    kubeconfig, values_file = site.cluster.harness_kubeconfig(), site.folder / "values.yaml"
    values_file.write_text(yaml.safe_dump(values))
    site.call("helm", "install", release, chart, "--kubeconfig", kubeconfig, "-n", site.namespace, "-f", values_file)


class ChartServer(LoopbackServer):
    """Serves `folder`, and records the `paths` asked for. With `login` set to USER:PASSWORD, it demands that."""

    def __init__(self, folder):
        folder.mkdir()
        super().__init__(partial(_ChartHandler, directory=folder))
        self.folder = folder
        self.url = f"http://{self.address}"
        self.paths = []
        self.login = None


class _ChartHandler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        login = self.server.login
        if login and self.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}":
            self.send_error(401)
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def oci_registry(program, folder):
    """Runs a real registry, and gives its `oci://` address."""
    (port,) = free_ports(1)
    config = folder / "registry.yaml"
    storage = {"filesystem": {"rootdirectory": str(folder / "registry")}}
    config.write_text(yaml.safe_dump({"version": 0.1, "storage": storage, "http": {"addr": f"127.0.0.1:{port}"}}))
    with subprocess.Popen([program, "serve", config], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_listening(port):
                assert server.poll() is None, "the registry did not start"
                time.sleep(0.05)
            yield f"oci://127.0.0.1:{port}"
        finally:
            server.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
