"""Redirects, rate limits, connections and refusals."""

import logging
import traceback
from itertools import count

import huggingface_hub
import pytest
from huggingface_hub.utils import _http as hub_http
from hypothesis import given
from hypothesis import strategies as st

import datasets4d
from datasets4d import HubError
from datasets4d.io import http, rate_limit
from tests.samples import CONFIGS, assert_same, assert_same_rows, first, forget, stream

TOKEN = "hf_secret"


@pytest.mark.parametrize("redirect_from", [0, 1 << 20])
def test_resolve_never_gets_a_range(hub, sample, redirect_from):
    hub.redirect_from, hub.renamed = redirect_from, {"test/old": hub.publish(sample)}
    for config in CONFIGS:
        assert_same_rows(stream("test/old", config), stream(sample, config))
    assert {entry["range"] for entry in hub.log if entry["kind"] == "resolve"} == {None}
    assert 403 not in [entry["status"] for entry in hub.log]


def test_a_large_file_that_resolve_serves_itself_is_read_by_range(hub, large):
    hub.redirect_from = 1 << 40
    flow = first(hub.publish(large[0]), "real", columns="flow")["flow"]
    hub.reset()
    assert_same(flow[7], large[1][7])
    assert [entry["bytes"] for entry in hub.log] == [flow.reference.lengths[7]]


def test_redirects_that_each_serve_one_range(hub, large):
    hub.bind_every_redirect = True
    flow = first(hub.publish(large[0]), "real", columns="flow")["flow"]
    hub.reset()
    assert_same(flow[::9], large[1][::9])
    assert 403 not in [entry["status"] for entry in hub.log]


@pytest.mark.parametrize("refusals", [1, 2, 3, 7])
def test_a_brief_refusal_leaves_one_redirect_for_every_range(hub, large, flow, refusals):
    hub.faults.extend([403] * refusals)
    assert_same(flow[3], large[1][3])
    hub.reset()
    assert_same(flow[::9], large[1][::9])
    assert hub.reset()["resolve"] == 0


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_waited_for_and_not_the_window(hub, large, flow, monkeypatch, status):
    waits, requests = [], count()
    headers = {"RateLimit": '"resolvers";r=2990;t=280', "Retry-After": 7}
    hub.hook = lambda request: next(requests) or request.reply(status, b"", headers)
    monkeypatch.setattr(http, "time", type("Clock", (), {"sleep": waits.append}))
    forget()
    assert_same(flow[3], large[1][3])
    assert waits == [7]


@given(st.integers(2, 40), st.floats(0.5, 9), st.lists(st.floats(0, 2), max_size=120))
def test_a_reader_waits_only_after_the_hub_has_said_that_nothing_is_left(quota, window, gaps):
    clock = type("Clock", (), {"now": 0.0, "monotonic": lambda: clock.now})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rate_limit, "time", clock)
        limit, end, used, spent_until = rate_limit.RateLimit(), 0, 0, 0
        for gap in gaps:
            clock.now += gap
            assert limit._has_room() == (clock.now >= spent_until)
            if limit._has_room():
                limit.acquire("file")
                end, used = (clock.now + window, 1) if clock.now >= end else (end, used + 1)
                seconds = -((clock.now - end) // 1)  # the Hub states whole seconds
                limit.release(quota - used, seconds)
                spent_until = clock.now + seconds if used == quota else 0


def test_connections_are_reused(hub, large, flow):
    hub.latency, before = 0.03, hub.connections
    for _ in range(8):
        assert_same(flow[::4], large[1][::4])
    assert hub.connections - before <= 40 < len(hub.log) / 6


def test_a_users_client_factory_is_used(hub, large, flow):
    seen = []

    def factory():
        client = hub_http.default_client_factory()
        client.event_hooks["request"].append(seen.append)
        return client

    huggingface_hub.set_client_factory(factory)
    try:
        assert_same(flow[3], large[1][3])
    finally:
        huggingface_hub.set_client_factory(hub_http.default_client_factory)
    assert len(seen) == len(hub.log) == 1


def download(flow):
    datasets4d.load_dataset(flow.reference.source, "real", columns="flow", token=TOKEN)


@pytest.mark.parametrize("status", [403, 500])
@pytest.mark.parametrize("read", [lambda flow: flow[3], download], ids=["range", "download"])
def test_a_lasting_failure_names_the_host_and_no_secret(hub, large, status, read, caplog):
    caplog.set_level(logging.INFO)
    flow = first(hub.publish(large[0]), "real", columns="flow", token=TOKEN)["flow"]
    hub.hook = lambda request: request.kind == "cdn" and request.reply(status)
    with pytest.raises(HubError, match=rf"flow\.h5: .* at {hub.cdn.removeprefix('http://')}, .*{status}") as caught:
        read(flow)
    printed = "".join(traceback.format_exception(caught.value)) + caplog.text
    assert "signature=" not in printed and TOKEN not in printed


def test_an_endless_retry_after_is_an_error_at_once(hub, flow):
    hub.hook = lambda request: request.reply(503, b"", {"Retry-After": 86400})
    with pytest.raises(HubError, match="failed 1 times"):
        flow[3]


@pytest.mark.parametrize("status", [500, 520, 429])
def test_one_failure_of_the_api_is_survived_and_leaves_no_old_commit(hub, sample, large, status):
    repo, requests = hub.publish(large[0]), count()
    datasets4d.load_dataset(repo, "real", columns="flow")
    hub.publish(sample, repo)
    hub.hook = lambda request: next(requests) in (0, 2) and request.reply(status)
    assert_same_rows(stream(repo, "real"), stream(sample, "real"))
