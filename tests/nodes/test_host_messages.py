"""Notices, saved file names and error causes on the nodes, in the real frontend."""

import json

import pytest
from playwright.sync_api import expect
from support.host_runs import save_screenshot
from support.scenes import create_random_splat

from gsvton_core.io.splat.ply import write_ply
from harness.server import create_node

MARKUP_NAME = "<b>broken <img src=x>.ply"


def find_lines(canvas, kind):
    return canvas.page.locator(f".gsvton-messages .gsvton-{kind}:visible")


def open_save_graph(server, canvas, prefix):
    """Open a graph in `canvas` whose size limit causes a notice.

    `prefix` prevents a hit in the host's cache.
    """
    write_ply(server.base / "input/messages.ply", create_random_splat(2000))
    (server.base / "input" / MARKUP_NAME).write_bytes(b"ply\n")
    save = create_node("GSVTON_SaveSplat", splat=["load", 0], filename_prefix=prefix, max_mb=0.1)
    canvas.call(
        "openPrompt", {"load": create_node("GSVTON_LoadSplat", file="messages.ply"), "save": save}
    )
    canvas.call("zoomToNodes")


@pytest.mark.parametrize("renderer", ["classic", "Vue"])
def test_messages_persist_until_next_node_execution(server, canvas, renderer):
    canvas.use_vue(renderer == "Vue")
    open_save_graph(server, canvas, f"kept/{renderer}")
    errors, files, notices = (find_lines(canvas, kind) for kind in ("error", "file", "notice"))
    prompt = canvas.call("getPrompt")
    run = canvas.press_run().assert_success()
    expect(files).to_have_text([f"Saved output/kept/{renderer}_00001_.ply"])
    expect(notices).to_have_text([run.texts["save"]])
    assert canvas.call("getPrompt") == prompt
    assert canvas.press_run().cached == {"load", "save"}
    expect(notices).to_have_text([run.texts["save"]])

    canvas.set_widgets(load={"file": MARKUP_NAME})
    error_message = canvas.press_run().error.strip()
    assert MARKUP_NAME in error_message
    expect(errors).to_have_text([error_message])
    expect(errors.locator("*")).to_have_count(0)
    save_screenshot(canvas, f"messages, {renderer}")
    workflow = json.dumps(canvas.page.evaluate("app.rootGraph.serialize()"))
    assert str(server.base) not in workflow and "_00001_" not in workflow

    canvas.set_widgets(load={"file": "messages.ply"}, save={"max_mb": 0})
    canvas.press_run().assert_success()
    expect(files).to_have_text([f"Saved output/kept/{renderer}_00002_.ply"])
    expect(errors).to_have_count(0)
    expect(notices).to_have_count(0)


def test_messages_persist_per_workflow_across_reload(server, canvas):
    open_save_graph(server, canvas, "reloaded")
    canvas.press_run().assert_success()
    canvas.set_widgets(load={"file": MARKUP_NAME})
    canvas.press_run()
    lines = canvas.page.locator(".gsvton-messages p:visible")
    expect(lines).to_have_count(3)
    expected = sorted(lines.all_inner_texts())

    open_save_graph(server, canvas, "reloaded")  # the same node ids in another tab
    expect(lines).to_have_count(0)
    canvas.page.evaluate("app.extensionManager.command.execute('Workspace.PreviousOpenedWorkflow')")
    expect(lines).to_have_count(3)

    canvas.page.wait_for_timeout(1000)  # the host debounces its draft by 512 ms
    canvas.load_page()
    for is_vue in False, True:
        canvas.use_vue(is_vue)
        expect(lines).to_have_count(3, timeout=30_000)
        assert sorted(lines.all_inner_texts()) == expected


def test_validation_error_is_displayed_once(canvas):
    prompt = {
        "loader": create_node("GSVTON_InpainterLoader", model="absent/model"),
        "sink": create_node("PreviewAny", source=["loader", 0]),
    }
    canvas.call("openPrompt", prompt)
    canvas.call("zoomToNodes")
    assert canvas.press_run().status == "refused"
    errors = find_lines(canvas, "error")
    expect(errors).to_have_count(1)
    expect(errors).to_contain_text("absent/model")
    save_screenshot(canvas, "refused prompt")


def test_subgraph_node_displays_its_messages(server, canvas):
    open_save_graph(server, canvas, "nested")
    canvas.call("convertToSubgraph")
    canvas.press_run().assert_success()
    canvas.call("enterSubgraph")
    expect(find_lines(canvas, "file")).to_have_text(["Saved output/nested_00001_.ply"])
    canvas.page.evaluate("app.canvas.setGraph(app.rootGraph)")
