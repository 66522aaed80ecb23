"""Real servers, kernels and terminals. Limits are seconds long, so that tests can outlast them."""

import time

from tests.culling.harness import outlast
from tests.culling.servers import refused
from tests.support.waiting import eventually
from webhook.api.timestamps import parse_timestamp
from webhook.culling.notebook import Key
from webhook.sandbox.notebooks import Response


def last_request(server):
    return parse_timestamp(server.peek("status")["last_activity"])


def test_the_idle_notebook_stops_and_the_busy_or_unseen_ones_do_not(kubeflow, jupyter, jupyters):
    _, busy, no_terminals = jupyters
    busy.start_cell("import time; time.sleep(86400)")
    jupyter.run_cell(jupyter.start_kernel())
    no_terminals.start_kernel()  # Nobody connects, so it is `starting` for ever.
    kubeflow.add("idle", jupyter.forward)
    kubeflow.add("stuck-starting", no_terminals.forward)
    kubeflow.add("silent-cell", busy.forward)
    kubeflow.add("behind-istio", refused)
    kubeflow.add("reset", lambda path: None)

    kubeflow.once(IDLE_TIME="1ms")

    assert no_terminals.peek("kernels")[0]["execution_state"] == "starting"
    assert kubeflow.stopped() == {"idle", "stuck-starting"}
    assert kubeflow.events("idle") == ["Culled"]
    assert kubeflow.events("behind-istio") == ["ProbeForbidden"]
    assert kubeflow.events("reset") == ["ProbeServerError"]


def test_the_clock_of_a_long_cell_starts_when_it_ends(kubeflow, jupyter, tmp_path):
    done = tmp_path / "done"
    jupyter.start_cell(f"import os, time\nwhile not os.path.exists('{done}'): time.sleep(0.05)")
    kubeflow.add("training", jupyter.forward)
    culler = kubeflow.start(IDLE_TIME="2s")
    outlast(2.5, since=last_request(jupyter))
    culler.probes(3)
    assert kubeflow.stopped() == set()

    ended = time.time()
    done.touch()

    eventually(kubeflow.stopped, {"training"})
    assert parse_timestamp(kubeflow.annotations("training")[Key.STOPPED]) >= int(ended + 2)


def test_a_quiet_terminal_is_unknown_unless_the_operator_says_otherwise(
    kubeflow, jupyter, jupyters
):
    jupyter.start_terminal("while true; do echo epoch; sleep 0.05; done")
    jupyters[1].start_terminal("sleep 86400")
    kubeflow.add("printing", jupyter.forward)
    kubeflow.add("quiet", jupyters[1].forward)
    outlast(3.5, since=time.time())

    kubeflow.once(IDLE_TIME="3s", OPEN_TAB_TIME="0")
    assert (kubeflow.stopped(), kubeflow.events("quiet")) == (set(), ["TerminalStateUnknown"])

    kubeflow.once(IDLE_TIME="3s", OPEN_TAB_TIME="0", CULL_UNMEASURED_TERMINALS="true")

    assert kubeflow.stopped() == {"quiet"}


def test_probing_does_not_move_the_servers_own_clock(kubeflow, jupyter):
    kubeflow.add("watched", jupyter.forward)
    before = last_request(jupyter)

    rows = kubeflow.once()

    assert rows["watched"]["verdict"] == "keep (idle)"
    assert last_request(jupyter) == before


def test_an_open_tab_delays_the_stop_by_no_more_than_its_cap(kubeflow, jupyter):
    jupyter.run_cell(jupyter.start_kernel())
    worked = parse_timestamp(jupyter.peek("kernels")[0]["last_activity"])

    def with_a_tab_open(path):
        jupyter.api("GET", "sessions")
        return jupyter.forward(path)

    kubeflow.add("forgotten", with_a_tab_open)
    kubeflow.start(IDLE_TIME="1s", OPEN_TAB_TIME="2s")

    eventually(kubeflow.stopped, {"forgotten"})
    assert parse_timestamp(kubeflow.annotations("forgotten")[Key.STOPPED]) >= int(worked + 3)


def test_the_mark_of_a_closed_kernel_survives_a_restart_of_the_culler(kubeflow, jupyter):
    old, new = jupyter.start_kernel(), jupyter.start_kernel()
    jupyter.run_cell(old)
    outlast(1.1, since=time.time())
    jupyter.run_cell(new)
    kubeflow.add("two-kernels", jupyter.forward)
    kubeflow.once(OPEN_TAB_TIME="0")
    mark = kubeflow.annotations("two-kernels")[Key.LAST_ACTIVITY]

    jupyter.api("DELETE", f"kernels/{new}")
    kubeflow.once(OPEN_TAB_TIME="0")

    left = jupyter.peek(f"kernels/{old}")["last_activity"]
    assert parse_timestamp(left) < parse_timestamp(mark)
    assert kubeflow.annotations("two-kernels")[Key.LAST_ACTIVITY] == mark


def test_kernels_alone_can_prove_work_but_not_idleness(kubeflow, jupyter, jupyters):
    def under_the_stock_policy(server):
        return lambda path: server.forward(path) if "/api/kernels" in path else Response(403)

    jupyters[1].start_cell()
    kubeflow.add("no-kernel", under_the_stock_policy(jupyter))
    kubeflow.add("busy", under_the_stock_policy(jupyters[1]))

    rows = kubeflow.once(IDLE_TIME="1ms")

    assert (rows["no-kernel"]["verdict"], rows["busy"]["verdict"]) == (
        "keep (unknown)",
        "keep (active)",
    )


def test_a_server_that_wants_a_token_is_unknown(kubeflow, jupyter):
    kubeflow.add("locked", refused)

    rows = kubeflow.once(f"--notebook-url=http://127.0.0.1:{jupyter.port}", IDLE_TIME="1ms")

    assert rows["locked"]["verdict"] == "keep (unknown)"
    assert "token" in rows["locked"]["evidence"]
