"""Requests to a real API server, through a proxy that injects faults."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubectl_fluxdiff.adapters.connection import transport as transport_module
from kubectl_fluxdiff.adapters.connection.kubeconfig import ConnectionFlags, load_connection
from kubectl_fluxdiff.adapters.connection.transport import Transport
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.support.errors import ApiError, ClusterError
from tests.support.proxy import FaultProxy, answer, cut_body, drip, gather, go_down, reset, stall, with_query

CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"
DEFAULT_NAMESPACE = "/api/v1/namespaces/default"


@pytest.fixture
def proxy(cluster):
    with FaultProxy(cluster) as running:
        yield running


@pytest.fixture
def connect(proxy, tmp_path):
    def connect(timeout=120, concurrency=4, **flags):
        kubeconfig = str(proxy.kubeconfig(tmp_path / "kubeconfig"))
        return Transport(load_connection(ConnectionFlags(kubeconfig, **flags)), Runtime(timeout), concurrency)

    return connect


def config_map(**fields):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "probe", "namespace": "default"}, **fields}


def apply(transport, obj=None, query=None, path=f"{CONFIG_MAPS}/probe", **options):
    return transport.dry_run(
        "PATCH",
        path,
        obj or config_map(),
        content_type="application/apply-patch+yaml",
        query={"fieldManager": "test", **(query or {})},
        **options,
    ).document


def read(transport):
    return transport.read(DEFAULT_NAMESPACE)


def refusal(request, *arguments, **options):
    with pytest.raises(ApiError) as caught:
        request(*arguments, **options)
    return caught.value


def test_a_caller_cannot_turn_the_dry_run_off(connect, cluster):
    transport = connect()

    applied = apply(transport, config_map(data={"a": "1"}), query={"dryRun": ""})
    created = transport.dry_run("POST", CONFIG_MAPS, config_map(data={"a": "2"}), content_type="application/json")

    assert (applied["data"], created.document["data"]) == ({"a": "1"}, {"a": "2"})
    assert not cluster.exists(config_map())


@pytest.mark.parametrize("path", [f"{CONFIG_MAPS}/probe#", f"{CONFIG_MAPS}/probe?x=", "api"])
def test_a_path_that_could_lose_the_dry_run_is_not_sent(connect, proxy, path):
    with pytest.raises(ValueError, match="not a percent-encoded path"):
        apply(connect(), path=path)
    assert proxy.connections == 0


def test_text_outside_ascii_survives_an_apply(connect):
    data = {"text": "héllo 🚀 \u2028 \x1b <&>"}

    assert apply(connect(), config_map(data=data))["data"] == data


def test_a_refusal_carries_the_servers_status(connect, proxy):
    error = refusal(connect().read, f"{CONFIG_MAPS}/absent")

    assert (error.status, error.reason, error.message) == (404, "NotFound", 'configmaps "absent" not found')
    assert len(proxy.requests) == 1


def test_one_request_impersonates_and_the_next_does_not(connect):
    transport = connect()

    assert 'User "zoë" cannot patch' in refusal(apply, transport, as_user="zoë").message
    assert apply(transport)["kind"] == "ConfigMap"


def test_a_user_name_cannot_add_a_header(connect, proxy):
    with pytest.raises(ClusterError, match="control character"):
        apply(connect(), as_user="a\r\nImpersonate-Group: system:masters")
    assert proxy.connections == 0


@pytest.mark.parametrize("fields", [{"data": {"number": 1}}, {"unknown": 1}, {"unknown": 1, "data": []}])
def test_the_500_for_a_bad_manifest_is_not_retried(connect, proxy, fields):
    assert refusal(apply, connect(), config_map(**fields)).status == 500
    assert len(proxy.requests) == 1


@pytest.mark.parametrize("send", [read, apply])
@pytest.mark.parametrize(
    "fault",
    [reset, cut_body, *map(answer, (429, 500, 502, 503, 504))],
    ids=["reset", "cut", "429", "500", "502", "503", "504"],
)
def test_a_passing_fault_is_retried(connect, proxy, send, fault):
    proxy.on("*", "", fault, times=1)

    assert send(connect())["apiVersion"] == "v1"
    assert len(proxy.requests) == 2


def test_a_connection_dropped_before_its_handshake_is_retried(connect, proxy):
    proxy.refuse(times=2)

    assert read(connect())["kind"] == "Namespace"
    assert proxy.connections == 3


@pytest.mark.parametrize("limit", [{"timeout": 4}, {"request_timeout": 1}])
def test_a_stalled_request_is_retried(connect, proxy, limit):
    rule = proxy.on("PATCH", "", stall, times=1)

    assert apply(connect(**limit))["kind"] == "ConfigMap"
    assert rule.hits == 1


@pytest.mark.parametrize("fault", [stall, drip])
@pytest.mark.parametrize("limit", [{"timeout": 0.6}, {"request_timeout": 0.3}])
def test_an_answer_that_never_ends_times_out(connect, proxy, fault, limit):
    proxy.on("GET", "", fault)

    with pytest.raises(ClusterError, match="timed out") as caught:
        read(connect(**limit))
    assert proxy.url in caught.value.message


def test_a_lasting_5xx_fails_that_request_alone(connect, proxy):
    rule = proxy.on("GET", "metrics", answer(503, body=b"<html>Authorization: Bearer echoed</html>"))
    transport = connect()

    error = refusal(transport.read, "/apis/metrics.k8s.io/v1beta1")

    assert (error.reason, error.message) == ("ServiceUnavailable", "the server answered 503 Service Unavailable")
    assert rule.hits == 4
    assert read(transport)["kind"] == "Namespace"


def test_retry_after_sets_the_pause(connect, proxy, monkeypatch):
    proxy.on("GET", "", answer(429, headers={"Retry-After": "7"}), times=2)
    transport, pauses = connect(), []
    monkeypatch.setattr(transport._unusable, "wait", pauses.append)

    assert read(transport)["kind"] == "Namespace"
    assert pauses == [7, 7]


def test_a_retry_after_beyond_the_timeout_is_not_waited_for(connect, proxy):
    proxy.on("GET", "", answer(429, reason="TooManyRequests", headers={"Retry-After": "3600"}))

    assert refusal(read, connect()).reason == "TooManyRequests"
    assert len(proxy.requests) == 1


def test_a_redirect_is_not_followed(connect, proxy):
    proxy.on("PATCH", "", answer(307, headers={"Location": f"{proxy.url}{CONFIG_MAPS}/probe"}), times=1)

    assert refusal(apply, connect()).status == 307
    assert len(proxy.requests) == 1


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b"", b"[]"])
def test_a_success_that_is_no_json_object_is_an_error(connect, proxy, body):
    proxy.on("GET", "", answer(200, body=body))

    with pytest.raises(ClusterError, match="is it a Kubernetes API server"):
        read(connect())


def test_once_the_cluster_is_gone_other_requests_are_not_tried(connect, proxy, caplog):
    transport = connect()
    read(transport)
    proxy.on("GET", "", go_down)
    caplog.set_level(logging.DEBUG, transport_module.__name__)

    for _ in range(3):
        with pytest.raises(ClusterError, match=f"cannot reach the cluster at {proxy.url}: connection refused"):
            read(transport)
    assert len(caplog.records) == 4


def test_one_broken_request_does_not_condemn_a_cluster_that_answers_others(connect, proxy):
    transport = connect()

    def reset_while_another_succeeds(exchange):
        read(transport)
        reset(exchange)

    proxy.on("PATCH", "", reset_while_another_succeeds)

    with pytest.raises(ClusterError, match="cannot reach the cluster"):
        apply(transport)
    assert read(transport)["kind"] == "Namespace"


def test_a_refused_token_is_tried_once_and_not_shown(connect, proxy):
    transport = connect(token="not-the-token")

    for _ in range(2):
        with pytest.raises(ClusterError, match="you must be logged in") as caught:
            read(transport)
    assert "not-the-token" not in caught.value.message
    assert len(proxy.requests) == 1


def test_requests_are_bounded_and_share_connections(connect, proxy):
    proxy.on("GET", "", gather(3), times=3)
    transport = connect(concurrency=3)

    with ThreadPoolExecutor(12) as threads:
        list(threads.map(read, [transport] * 60))

    assert (len(proxy.requests), proxy.peak_concurrency, proxy.connections) == (60, 3, 3)


def test_the_query_reaches_the_server(connect, proxy):
    proxy.on("GET", "", with_query(limit=1))

    page = connect().read("/api/v1/namespaces", {"labelSelector": "kubernetes.io/metadata.name notin (a, b)"})

    assert len(page["items"]) == 1
    assert proxy.requests[0].query == {"labelSelector": "kubernetes.io/metadata.name notin (a, b)"}


def test_a_large_answer_is_compressed(connect, proxy, cluster):
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    sizes = []

    def measure(exchange):
        status, headers, body = exchange.forward()
        sizes.append(len(body))
        exchange.reply(status, headers, body)

    proxy.on("GET", "", measure)

    listed = connect().read(path)

    assert listed["items"] == cluster.request("GET", path)["items"]
    assert sizes[0] < len(json.dumps(listed)) / 3


def test_the_log_has_requests_but_no_bodies_or_credentials(connect, caplog, cluster):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "kubectl_fluxdiff")

    apply(connect(), config_map(data={"password": "hunter2"}))

    (line,) = caplog.messages
    assert line.startswith(f"PATCH {CONFIG_MAPS}/probe 201 in ")
    assert "hunter2" not in line and cluster.tokens["operator"] not in line
