import base64
import copy
import io
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import ipywidgets
import matplotlib as mpl
import numpy as np
import pytest
import seaborn as sns
from IPython.core.events import EventManager, available_events
from IPython.core.formatters import DisplayFormatter
from matplotlib.colors import to_hex
from PIL import Image

from hw_lib import cartpole, finite_differences, hw09, hw13, mountain_car, parallel
from hw_lib.display import animations, canvas, explorers, style, widgets
from hw_lib.display.canvas import finish
from hw_lib.display.controls import Slider, create_checkbox, get_input_states
from hw_lib.display.widgets import Explorer, Outcome
from hw_lib.studies import exercise1
from hw_report import lab

TIMEOUT = 60  # seconds
FACTORIES = {
    "finite_differences": lambda: explorers.finite_differences(hw09.Settings(update="rprop", iterations=20)),
    "corridor": explorers.corridor,
    "apprenticeship": lambda: explorers.apprenticeship(hw13.Settings(iterations=6)),
    "projection": lambda: explorers.projection(hw13.Settings(iterations=6)),
}
for_each_explorer = pytest.mark.parametrize("create_explorer", FACTORIES.values(), ids=FACTORIES)


@pytest.fixture(autouse=True)
def shorten_corridor_runs(monkeypatch):
    monkeypatch.setattr(explorers.short_corridor, "STEP_COUNT", 20_000)


def set_values(explorer, **values):
    for name, value in values.items():
        explorer.controls[name].value = value
    explorer.job.result(TIMEOUT)
    return explorer.outcome


def wait_until_idle(explorer):
    explorer._worker.submit(int).result(TIMEOUT)


def get_extreme_options(control):
    if isinstance(control, Slider):
        return control.options[0], control.options[-1]
    return (control.options[0][1], control.options[-1][1]) if hasattr(control, "options") else (False, True)


def has_failed(explorer):
    return explorer.result_view.status == "failed"


def get_pixels(explorer):
    png = base64.b64decode(explorer.result_view.image_url.partition(",")[2])
    return np.array(Image.open(io.BytesIO(png)))


def get_poses(explorer):
    buffers = explorer.result_view.animation["poses"]
    return {name: np.frombuffer(buffer, "<f4").reshape(-1, 3) for name, buffer in buffers.items()}


def execute_code(outcome):
    """Return the run or runs that `outcome.code` computes, without its last line, which plots them."""
    namespace = {}
    exec(outcome.code.rpartition("\n")[0], namespace)
    return namespace.get("my_run") or namespace["my_runs"]


def record_changes(explorer, trait):
    values = []
    explorer.result_view.observe(lambda change: values.append(change.new), trait)
    return values


def draw_line(left, right, height):
    for ax in left, right:
        ax.plot([0, height], [0, height], label="a line")
        finish(ax, "x", "y")
    return Outcome(f"{height}")


class BlockingDraw:
    """A `draw` that records each height. At `blocked_height` it waits for `release` or cancellation."""

    def __init__(self, blocked_height, *, cancellable=True):
        self.blocked_height, self.cancellable = blocked_height, cancellable
        self.heights = []
        self.started, self.release = threading.Event(), threading.Event()

    def __call__(self, left, right, height):
        self.heights.append(height)
        if height == self.blocked_height:
            self.started.set()
            deadline = time.monotonic() + 2 * TIMEOUT
            while not self.release.wait(0.001) and time.monotonic() < deadline:
                if self.cancellable:
                    parallel.raise_if_cancelled()
        return draw_line(left, right, height)


def create_line_explorer(draw=draw_line, height=1):
    return Explorer(draw, height=Slider("height", range(1, 10), height))


# The built-in explorers


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@for_each_explorer
def test_extreme_options_change_result_and_reset_restores_it(create_explorer):
    explorer = create_explorer()
    initial = explorer.outcome.code, explorer.result_view.image_url
    for name, control in explorer.controls.items():
        for value in set(get_extreme_options(control)) - {explorer.defaults[name]}:
            outcome = set_values(explorer, **{name: value})
            if (name, value) == ("alpha", 5):
                assert has_failed(explorer)
                assert "diverged" in outcome.summary
            else:
                assert not has_failed(explorer), outcome.summary
                assert (outcome.code, explorer.result_view.image_url) != initial, (name, value)
        explorer.reset()
        assert (set_values(explorer).code, explorer.result_view.image_url) == initial


@for_each_explorer
def test_code_ends_in_figure(create_explorer):
    *statements, expression = create_explorer().outcome.code.splitlines()
    namespace = {}
    exec("\n".join(statements), namespace)
    assert DisplayFormatter().format(eval(expression, namespace))[0]["image/png"].startswith(b"\x89PNG")


def test_cartpole_code_and_animation_match_run():
    explorer = explorers.finite_differences(hw09.Settings(iterations=30))
    outcome = set_values(explorer, update="rprop", cap=(0.25, 5), shared_noise=True, seed=3, k=7)
    settings = hw09.Settings(iterations=30, update="rprop", cap=(0.25, 5), shared_noise=True)
    run = hw09.run(settings, 3)
    np.testing.assert_array_equal(execute_code(outcome).thetas, run.thetas)
    assert f"J = {run.returns[-1]:.0f} " in outcome.summary
    angles = np.degrees(cartpole.trajectory(run.thetas[7], 3, settings)[:, 2])
    np.testing.assert_allclose(get_poses(explorer)["pole"][:, 2], angles, atol=1e-5)


def test_mountain_car_code_and_animation_match_run():
    explorer = explorers.apprenticeship(hw13.Settings(iterations=6))
    outcome = set_values(explorer, slow=True, seed=2, i=3)
    run = hw13.run(hw13.Settings(iterations=6), 2, mountain_car.slow_expert)
    np.testing.assert_array_equal(execute_code(outcome).etas, run.etas)
    assert f"The expert takes {run.expert_steps:.0f} steps" in outcome.summary
    lengths = [len(mountain_car.trajectory(policy)) for policy in (mountain_car.slow_expert, run.policies[3])]
    assert [len(poses) for poses in get_poses(explorer).values()] == lengths


def test_projection_plot_preserves_distances():
    explorer = FACTORIES["projection"]()
    run = execute_code(set_values(explorer, i=3))
    plotted = {line.get_label(): line.get_xydata()[0] for line in explorer._canvas.panels[1].lines}
    points = {"old η̄": run.eta_bars[2], "η(πᵢ)": run.etas[3], "new η̄": run.eta_bars[3], "η*": run.eta_expert}
    for first in points:
        for second in points:
            expected = np.linalg.norm(points[first] - points[second])
            assert np.linalg.norm(plotted[first] - plotted[second]) == pytest.approx(expected)


def test_first_success_matches_report():
    settings = hw09.Settings(update="rprop", shared_noise=True, episodes=1, iterations=60)
    explorer = explorers.finite_differences(settings, seed=9)
    for seed, k in enumerate(exercise1.Comparison({"": settings}, range(6))[""].success_iterations):
        expected = f"First success at k = {k:g}." if np.isfinite(k) else "No iteration succeeds."
        assert set_values(explorer, seed=seed).summary.endswith(expected)


def test_gain_colors_match_figures():
    gain_lines = FACTORIES["finite_differences"]()._canvas.panels[1].lines
    expected = {name: to_hex(color) for name, color in style.get_gain_colors().items()}
    assert {line.get_label(): to_hex(line.get_color()) for line in gain_lines} == expected


@pytest.mark.parametrize(
    ("explorer_name", "values", "expected_disabled"),
    [
        ("finite_differences", {"update": "normalized"}, {"cap"}),
        ("apprenticeship", {"method": "average"}, {"clip"}),
        ("apprenticeship", {"method": "max_margin"}, {"clip"}),
        ("apprenticeship", {"solver": "value_iteration"}, set()),
        ("apprenticeship", {"solver": "value_iteration", "slow": True}, {"alpha", "lam", "epsilon"}),
    ],
)
def test_controls_without_effect_are_disabled(explorer_name, values, expected_disabled):
    explorer = FACTORIES[explorer_name]()
    set_values(explorer, **values)
    image_url = explorer.result_view.image_url
    assert {name for name, control in explorer.controls.items() if control.disabled} == expected_disabled
    for name in expected_disabled:
        set_values(explorer, **{name: get_extreme_options(explorer.controls[name])[1]})
        assert explorer.result_view.image_url == image_url
    explorer.reset()
    assert not any(control.disabled for control in explorer.controls.values())


@pytest.mark.parametrize("base_class", [finite_differences.NormalizedStep, finite_differences.Rprop])
def test_custom_update_rule_is_offered_and_named_in_code(base_class):
    class CustomRule(base_class):
        pass

    explorer = explorers.finite_differences(hw09.Settings(update=CustomRule, iterations=3))
    assert explorer.controls["update"].label == "CustomRule"
    assert "Settings(update=CustomRule, iterations=3)" in explorer.outcome.code
    assert explorer.controls["cap"].disabled == (base_class is finite_differences.NormalizedStep)


@for_each_explorer
def test_large_fonts_leave_text_size_unchanged_and_inside_image(create_explorer):
    def get_text_boxes(explorer):
        artists = [
            artist
            for ax in explorer._canvas.panels
            for artist in (ax.xaxis.label, ax.yaxis.label, ax.get_legend(), *ax.get_yticklabels()[:2])
        ]
        return np.array([artist.get_window_extent().extents for artist in artists])

    default = create_explorer()
    with mpl.rc_context({**sns.plotting_context("poster"), "figure.autolayout": True}):
        explorer = create_explorer()
    np.testing.assert_allclose(get_text_boxes(explorer), get_text_boxes(default), atol=1)
    assert (
        Image.open(io.BytesIO(explorer.fallback_png)).size
        == Image.open(io.BytesIO(default.fallback_png)).size
    )
    for ax in explorer._canvas.panels:
        assert explorer._canvas.figure.bbox.count_contains(ax.get_legend().get_window_extent().corners()) == 4


@pytest.mark.parametrize("create_explorer", [explorers.projection, explorers.apprenticeship])
def test_iteration_slider_ends_at_termination(create_explorer):
    settings = hw13.Settings(stop_early=True)
    explorer = create_explorer(settings)
    last_iterations = [hw13.run(settings, seed).close_at for seed in range(4)]
    assert len(set(last_iterations)) > 1
    slider = explorer.controls["i"]
    for seed in np.argmax(last_iterations), np.argmin(last_iterations), np.argmax(last_iterations):
        set_values(explorer, seed=int(seed))
        wait_until_idle(explorer)
        slider.index_slider.value = slider.index_slider.max
        wait_until_idle(explorer)
        assert slider.value == slider.options[-1] == last_iterations[seed]
        assert not has_failed(explorer)
        assert explorer.result_view.input_states == get_input_states(explorer.controls.values())


def test_cars_start_at_configured_position():
    explorer = explorers.apprenticeship(hw13.Settings(iterations=2, start=(-0.3, -0.3), normalize=False))
    assert [poses[0, 0] for poses in get_poses(explorer).values()] == [390 - 0.3 * 300] * 2


def test_truncated_episode_reports_no_step_count():
    outcome = explorers.apprenticeship(hw13.Settings(gamma=0.9, iterations=2)).outcome
    assert outcome.summary.startswith("The expert never reaches the goal.")
    assert "expert fails" in outcome.animation["end_text"]


@pytest.mark.parametrize(
    ("theta", "state_count", "expected"),
    [
        ((0, 0, 0, 0), None, "the pole fell past 12°"),
        ((0, 0, 30, 15), None, "the cart left the track"),
        ((1, 2, 30, 15), None, "balanced to the end"),
        ((1, 2, 30, 15), 100, "the episode terminated"),
    ],
)
def test_cartpole_animation_names_end_of_episode(theta, state_count, expected):
    states = cartpole.trajectory(theta)[:state_count]
    assert animations.animate_cartpole(states, cartpole.Task(), "")["end_text"] == expected


def test_collapsed_corridor_runs_all_stay_visible(monkeypatch):
    monkeypatch.undo()  # full-length runs
    explorer = explorers.corridor()
    set_values(explorer, step_size=0.0156)
    assert sum(abs(line.get_ydata()[-1]) > 5 for line in explorer._canvas.panels[1].lines) >= 3
    right_half_of_left_plot = get_pixels(explorer)[:, 200:440]
    for color in explorers.short_corridor.SEED_COLORS:
        assert (right_half_of_left_plot == list(bytes.fromhex(color[1:]))).all(axis=2).sum() > 50


def test_invalid_input_shows_error_message():
    explorer = FACTORIES["finite_differences"]()
    for name, text, message in [
        ("episodes", "<b>", "episodes must be"),
        ("episodes", "1,000", "from 1 to 10,000, not '1,000'"),
        ("step_size", "nan", "step_size must be a number"),
        ("k", "21", "from 0 to 20"),
        ("seed", "-1", "seed must be"),
        ("cap", "5", "cap must be 2 numbers"),
    ]:
        explorer.reset()
        explorer.controls[name].text_box.value = text
        assert message in set_values(explorer).summary
        assert (has_failed(explorer), explorer.result_view.animation, explorer.outcome.code) == (True, {}, "")


# Controls


@pytest.mark.parametrize(
    ("options", "text", "expected_value", "expected_text"),
    [
        ((1, 20, 40), "80", 80, "80"),
        ((1, 20, 40), " 30.0 ", 30, "30"),
        ((1, 20, 40), "0,25", 0.25, "0.25"),
        ((1, 20, 40), "1,000", "1,000", "1,000"),
        ((1, 20, 40), "1.000", "1.000", "1.000"),
        ((0.5, 1, 2), "1.125", 1.125, "1.125"),
        ((1, 20, 40), "1e-3", 0.001, "0.001"),
        ((1, 20, 40), "many", "many", "many"),
        (((0, 1), (0, 2)), "(−0.5,2)", (-0.5, 2), "-0.5, 2"),
        ((None, (0, 1), (0, 2)), "none", None, "None"),
    ],
)
def test_slider_parses_text(options, text, expected_value, expected_text):
    slider = Slider("a", options, options[1])
    slider.text_box.value = text
    assert (slider.value, slider.text_box.value) == (expected_value, expected_text)
    slider.index_slider.value = 1 if slider.index_slider.value != 1 else 0
    assert slider.value == options[slider.index_slider.value]


def test_input_states_cover_scalar_inputs_only():
    controls = [
        Slider("a", (1, 2), 2),
        ipywidgets.Dropdown(options="xyz", value="z"),
        ipywidgets.FloatSlider(0.5),
        ipywidgets.IntRangeSlider(),
        ipywidgets.DatePicker(),
    ]
    states = [(state["key"], state["value"]) for state in get_input_states(controls)]
    assert states == [("value", 1), ("value", "2"), ("index", 2), ("value", 0.5)]


# Scheduling


def test_dragging_cancels_run_and_skips_intermediate_values():
    draw = BlockingDraw(2, cancellable=False)
    explorer = create_line_explorer(draw)
    summaries = record_changes(explorer, "summary")
    explorer.controls["height"].value = 2
    assert draw.started.wait(TIMEOUT)
    for height in range(3, 10):
        explorer.controls["height"].value = height
    draw.release.set()
    set_values(explorer)
    assert (draw.heights, summaries) == ([1, 2, 9], ["9"])


def test_prefetched_frames_show_while_worker_is_busy():
    draw = BlockingDraw(1, cancellable=False)
    explorer = create_line_explorer(draw, height=3)
    explorer.prefetch(0)
    assert draw.started.wait(TIMEOUT)
    assert (draw.heights, explorer.result_view.summary) == ([3, 4, 2, 5, 1], "3")
    for height in 4, 5:
        explorer.controls["height"].value = height
        assert (explorer.result_view.summary, explorer.result_view.status) == (str(height), "done")
    draw.release.set()
    assert set_values(explorer).summary == "5"
    assert draw.heights == [3, 4, 2, 5, 1]


def test_prefetch_starts_with_targeted_slider_and_skips_disabled_slider():
    calls = []

    def draw(left, right, **values):
        calls.append("".join(map(str, values.values())))
        return draw_line(left, right, 1)

    explorer = Explorer(draw, **{name: Slider(name, range(3), 0) for name in "abc"})
    explorer.controls["c"].disabled = True
    explorer.prefetch(1)
    wait_until_idle(explorer)
    assert calls == ["000", "010", "020", "100", "200"]


def test_prefetch_ends_at_deadline(monkeypatch):
    monkeypatch.setattr(widgets, "PREFETCH_SECONDS", 0)
    draw = BlockingDraw(None)
    explorer = create_line_explorer(draw)
    explorer.prefetch(0)
    wait_until_idle(explorer)
    assert draw.heights == [1]


def test_change_to_value_being_prefetched_continues_that_run():
    draw = BlockingDraw(2)
    explorer = create_line_explorer(draw)
    explorer.prefetch(0)
    assert draw.started.wait(TIMEOUT)
    explorer.controls["height"].value = 2
    draw.release.set()
    assert (set_values(explorer).summary, draw.heights) == ("2", [1, 2])


@pytest.mark.parametrize("trigger", ["own_control", "other_explorer", "cell"])
def test_requested_work_cancels_prefetching(monkeypatch, trigger):
    events = EventManager(None, available_events)
    monkeypatch.setattr(widgets, "get_ipython", lambda: SimpleNamespace(events=events))
    draw = BlockingDraw(2)
    explorer, other_explorer = create_line_explorer(draw), create_line_explorer()
    explorer.prefetch(0)
    assert draw.started.wait(TIMEOUT)
    if trigger == "cell":
        events.trigger("pre_run_cell", None)
    else:
        set_values(explorer if trigger == "own_control" else other_explorer, height=9)
    wait_until_idle(explorer)
    assert draw.heights == ([1, 2, 9] if trigger == "own_control" else [1, 2])


def test_no_prefetching_while_other_explorer_is_running():
    draw, other_draw = BlockingDraw(None), BlockingDraw(2)
    explorer, other_explorer = create_line_explorer(draw), create_line_explorer(other_draw)
    other_explorer.controls["height"].value = 2
    explorer.prefetch(0)
    wait_until_idle(explorer)
    other_draw.release.set()
    assert (draw.heights, set_values(other_explorer).summary) == ([1], "2")


def test_error_of_cancelled_run_is_not_shown():
    blocking_draw = BlockingDraw(2, cancellable=False)

    def draw(left, right, height):
        outcome = blocking_draw(left, right, height)
        if height == 2:
            raise ValueError("outdated")
        return outcome

    explorer = create_line_explorer(draw)
    statuses = record_changes(explorer, "status")
    explorer.controls["height"].value = 2
    assert blocking_draw.started.wait(TIMEOUT)
    explorer.controls["height"].value = 1
    blocking_draw.release.set()
    assert set_values(explorer).summary == "1"
    assert statuses == ["running", "done"]


@pytest.mark.parametrize(("next_height", "expected"), [(3, ["2", "3"]), (1, [])], ids=["uncached", "cached"])
def test_outdated_frame_is_shown_only_until_current_frame(monkeypatch, next_height, expected):
    explorer = create_line_explorer()
    summaries = record_changes(explorer, "summary")
    started, release, encode_png = threading.Event(), threading.Event(), canvas._encode_png

    def encode_after_release(image):
        started.set()
        release.wait(TIMEOUT)
        return encode_png(image)

    monkeypatch.setattr(canvas, "_encode_png", encode_after_release)
    explorer.controls["height"].value = 2
    assert started.wait(TIMEOUT)
    explorer.controls["height"].value = next_height
    release.set()
    set_values(explorer)
    assert (summaries, explorer.result_view.status) == (expected, "done")


def test_map_concurrently_is_cancelled_with_calling_thread():
    cancelled = threading.Event()

    def cancel_run(seed):
        cancelled.set()
        parallel.raise_if_cancelled()

    assert parallel.map_concurrently(lambda seed: 2 * seed, range(3)) == [0, 2, 4]
    with pytest.raises(KeyboardInterrupt):
        parallel.run_cancellable(cancelled, lambda: parallel.map_concurrently(cancel_run, range(3)))


# Rendering


def test_finish_accepts_logarithmic_axis():
    def draw(left, right, height):
        left.set_yscale("log")
        return draw_line(left, right, height)

    assert not has_failed(create_line_explorer(draw, height=500))


@pytest.mark.parametrize(
    "decorate",
    [
        lambda ax, height: ax.set_title(f"{height}"),
        lambda ax, height: ax.set_xlim(0, height),
        lambda ax, height: ax.set_ylim(0, 500**height),
        lambda ax, height: ax.set_yticks([height / 4]),
        lambda ax, height: ax.set_ylabel(f"{height}"),
    ],
    ids=["title", "xlim", "ylim", "yticks", "ylabel"],
)
def test_frame_does_not_depend_on_previous_frames(decorate):
    def draw(left, right, height):
        outcome = draw_line(left, right, 1)
        decorate(left, height)
        return outcome

    images = {}
    for first, second in (1, 2), (2, 1):
        explorer = create_line_explorer(draw, first)
        images[first, "first"] = explorer.result_view.image_url
        set_values(explorer, height=second)
        images[second, "second"] = explorer.result_view.image_url
    assert images[1, "first"] == images[1, "second"] != images[2, "first"] == images[2, "second"]


def test_fonts_enlarged_after_creation_do_not_change_frame():
    def draw(left, right, height):
        left.set_title(f"{height}")
        return draw_line(left, right, height)

    explorer = create_line_explorer(draw)
    with mpl.rc_context(dict.fromkeys(["font.size", "axes.titlesize", "ytick.labelsize"], 20)):
        set_values(explorer, height=5)
    assert explorer.result_view.image_url == create_line_explorer(draw, 5).result_view.image_url


def test_fallback_png_is_first_frame_with_text_below():
    explorer = create_line_explorer()
    frame, fallback = get_pixels(explorer), np.array(Image.open(io.BytesIO(explorer.fallback_png)))
    np.testing.assert_array_equal(fallback[: len(frame)], frame)
    assert fallback[len(frame) : -3].min() < 100
    assert fallback[-3:].min() == 255


def test_fallback_text_says_to_run_all_cells(monkeypatch):
    monkeypatch.setattr(widgets, "append_text", lambda png, text: text)
    assert "Run All Cells" in create_line_explorer().fallback_png


def test_saving_keeps_fallback_png_and_user_outputs(monkeypatch):
    outputs = []
    monkeypatch.setattr(
        widgets, "display", lambda data, metadata, raw: outputs.append({"data": data, "metadata": metadata})
    )
    Explorer(draw_line, height=create_checkbox("tall", True))._ipython_display_()
    user_outputs = [
        {"data": {lab.WIDGET_VIEW: {"model_id": "1"}, "image/png": "…"}, "metadata": {}},
        {"text": "printed"},
    ]
    cell = {"cell_type": "code", "source": "", "outputs": outputs + copy.deepcopy(user_outputs)}
    assert lab.WIDGET_VIEW in outputs[0]["data"]
    lab.store_explorer_images({"type": "notebook", "content": {"cells": [cell]}}, path="a.ipynb")
    assert set(cell["outputs"][0]["data"]) == {"image/png", "text/plain"}
    assert cell["outputs"][1:] == user_outputs
    lab.store_explorer_images({"type": "file", "content": "text"}, path="a.txt")


def test_manual_example_runs():
    manual = (Path(__file__).parents[1] / "docs/explorers.md").read_text("utf-8")
    source = manual.split("```python")[1].split("```")[0]
    namespace = {}
    exec(source.replace("\nExplorer(", "\nexplorer = Explorer("), namespace)
    expected = hw09.run(hw09.Settings(gravity=1.6)).returns[-1]
    assert f"J = {expected:.0f}." in set_values(namespace["explorer"], gravity=1.6).summary
