"""The explorers and both notebooks in a real JupyterLab. Run by `make test-browser`; it needs chromium."""

import re
import shutil
import time
from pathlib import Path

import nbformat
import pypdf
import pytest
from browser import (
    IS_IDLE,
    MODEL,
    SESSION_CONTEXT,
    execute_command,
    launch_chromium,
    open_notebook,
    start_jupyterlab,
    write_notebook,
)
from nbformat.v4 import new_code_cell, new_markdown_cell

from hw_lib import cartpole, hw09

pytestmark = pytest.mark.browser
NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
PROGRESS_BAR = re.compile(r"Seeds: +\d+%")
PROJECTOR = {"viewport": {"width": 911, "height": 430}, "device_scale_factor": 1.5}  # 1366 × 768 at 150%
LECTURE_CELLS = [
    new_code_cell("from hw_lib import hw09\nfrom hw_lib.display import explorers, page\npage.new_sheet(9)"),
    new_markdown_cell('See [](#eq-b).\n\n<a id="eq-b"></a>\n$$b = 2$$'),
    new_code_cell("page.show(page.Table(['b'], [[2]]), 'b', 'By [](#eq-b).')"),
    new_code_cell("explorers.finite_differences(hw09.Settings())"),
    new_code_cell("import ipywidgets\nipywidgets.Button(description='My own')"),
]
RECORDING_EXPLORER = """
from hw_lib.display.controls import Slider
from hw_lib.display.widgets import Explorer, Outcome

def draw(left, right, value):
    open(f"drawn_{value}", "w").close()
    return Outcome("")

Explorer(draw, value=Slider("value", (1, 2), 1))"""


@pytest.fixture(scope="module")
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    return expect


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser, tmp_path):
    """Return a function that opens lecture.ipynb or a copy of a real notebook, and returns page and path."""
    directory = shutil.copytree(NOTEBOOKS, tmp_path / "my Übung")
    write_notebook(directory / "lecture.ipynb", LECTURE_CELLS)
    with start_jupyterlab(directory) as server:
        yield lambda name, **options: (open_notebook(browser, server, name, **options), directory / name)
        for context in browser.contexts:
            context.close()


def run_lecture(open_page):
    page, file = open_page("lecture.ipynb")
    execute_command(page, "notebook:run-all-cells")
    page.set_default_timeout(60_000)
    return page, file


def locate_text_box(page, label):
    return page.locator(f".hw-explorer .widget-hbox:has(label:text-is('{label}')) input").first


def enter_value(page, label, text):
    text_box = locate_text_box(page, label)
    text_box.fill(text)
    text_box.press("Enter")
    return text_box


def insert_cell(page, index, kind, source):
    cell = {"cell_type": kind, "source": source}
    page.evaluate(f"cell => void {MODEL}.sharedModel.insertCell({index}, cell)", cell)


def run_cell(page, index):
    page.evaluate(f"jupyterapp.shell.currentWidget.content.activeCellIndex = {index}")
    execute_command(page, "notebook:run-cell")


def get_sources(page):
    return page.evaluate(f"[...{MODEL}.cells].map(cell => cell.sharedModel.getSource())")


def get_markdown_outputs(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [output.data["text/markdown"] for output in outputs if "text/markdown" in output.get("data", {})]


def save_during_run_all(page, file):
    """Yield the notebook after each save during Run All."""
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells').then(() => window.done = true)")
    while not page.evaluate("window.done"):
        execute_command(page, "docmanager:save")
        yield nbformat.read(file, 4)
        page.wait_for_timeout(1000)


def export_pdf(page):
    """Export from the File menu, and return the text of each PDF page."""
    page.get_by_role("menuitem", name="File", exact=True).click()
    page.locator(".lm-Menu-item", has_text="Save and Export").click()
    with page.expect_download() as download:
        page.locator(".lm-Menu-item", has_text="PDF_report").click()
    pdf_pages = pypdf.PdfReader(download.value.path()).pages
    return [" ".join(pdf_page.extract_text().split()) for pdf_page in pdf_pages]


def reload_page(page):
    page.reload()
    page.wait_for_function(IS_IDLE)


def test_reload_keeps_controls_and_reopening_without_kernel_shows_image(open_page, expect):
    page, file = run_lecture(open_page)
    execute_command(page, "docmanager:save")
    assert "application/vnd.jupyter.widget-view+json" in nbformat.read(file, 4).cells[-1].outputs[0].data
    reload_page(page)
    enter_value(page, "seed", "3")
    expect(page.locator(".hw-explorer pre")).to_contain_text("seed=3")
    expect(page.get_by_role("button", name="My own")).to_be_visible()

    execute_command(page, "docmanager:save")
    page.evaluate(f"{SESSION_CONTEXT}.shutdown()")
    reload_page(page)
    expect(page.locator(".jp-Cell").nth(3).locator(".jp-RenderedImage img")).to_be_visible()
    expect(page.locator(".jp-Cell").nth(3)).not_to_contain_text("widget")


@pytest.mark.parametrize("method", ["restartKernel", "shutdown"])
def test_explorer_shows_image_after_kernel_ends(open_page, expect, method):
    page, _ = run_lecture(open_page)
    cell = page.locator(".jp-Cell").nth(3)
    expect(cell.locator(".hw-explorer")).to_be_visible()
    page.evaluate(f"{SESSION_CONTEXT}.{method}().then(() => null)")
    expect(cell.locator(".jp-RenderedImage img")).to_be_visible()
    expect(cell.locator(".hw-explorer")).to_have_count(0)
    if method == "restartKernel":
        page.wait_for_function(IS_IDLE)
        execute_command(page, "notebook:run-all-cells")
        enter_value(page, "seed", "3")
        expect(page.locator(".hw-explorer pre")).to_contain_text("seed=3")


def test_new_table_takes_next_number_and_export_renumbers(open_page, expect):
    page, file = run_lecture(open_page)
    labels = page.locator(".jp-OutputArea strong", has_text="Table")
    insert_cell(page, 1, "markdown", "As [](#tab-a) shows.")
    execute_command(page, "docmanager:save")
    insert_cell(page, 2, "code", "page.show(page.Table(['a'], [[1]]), 'a', 'New.')")
    expected_sources = get_sources(page)
    for index in 2, 0, 2, 4:
        run_cell(page, index)
        execute_command(page, "docmanager:save")
        expect(labels).to_have_text(["Table 9.2.", "Table 9.1."])
    expect(page.locator(".jp-OutputArea a", has_text="Equation")).to_be_visible()
    link = page.locator(".jp-MarkdownCell a[href='#eq-b']")
    assert link.evaluate("link => getComputedStyle(link, '::before').content") == '"Equation"'

    pdf_text = " ".join(export_pdf(page))
    assert all(text in pdf_text for text in ("As Table 9.1 shows", "Table 9.1. New", "Table 9.2. By (9.1)"))
    assert get_sources(page) == [cell.source for cell in nbformat.read(file, 4).cells] == expected_sources


def test_export_after_edit_or_deletion_reports_outdated_results(open_page):
    page, _ = run_lecture(open_page)
    assert "out of date" not in export_pdf(page)[0]
    page.evaluate(f"{MODEL}.cells.get(0).sharedModel.setSource('from hw_lib import hw13')")
    assert "May be out of date" in export_pdf(page)[0]
    page.evaluate(f"{MODEL}.sharedModel.deleteCell(0)")
    assert "was deleted or changed" in export_pdf(page)[0]


def test_entered_value_runs_and_reset_restores_default(open_page, expect):
    page, _ = run_lecture(open_page)
    code, summary = page.locator(".hw-explorer pre"), page.locator(".hw-explorer p")
    text_box = enter_value(page, "episodes per J", "33")
    expect(code).to_contain_text("Settings(episodes=33)")
    expect(summary).to_contain_text(f"J = {hw09.run(hw09.Settings(episodes=33)).returns[-1]:.0f} ")
    enter_value(page, "episodes per J", "many")
    expect(summary).to_contain_text("episodes must be")
    expect(page.locator(".hw-explorer img")).to_be_hidden()
    text_box.fill("80")  # with no Enter
    page.get_by_role("button", name="Reset").click()
    expect(code).to_contain_text("Settings()")
    expect(text_box).to_have_value("20")


def test_control_changed_while_kernel_is_busy_fades_result_until_it_is_updated(open_page, expect):
    page, file = run_lecture(open_page)
    result = page.locator(".hw-result")
    expect(result).to_have_css("opacity", "1")
    insert_cell(page, 4, "code", "import os, time\nwhile not os.path.exists('release'): time.sleep(0.05)")
    page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 4")
    page.evaluate("void jupyterapp.commands.execute('notebook:run-cell')")
    page.wait_for_function(f"!({IS_IDLE})")

    handle = page.locator(".hw-explorer .noUi-handle").first
    checkbox = page.get_by_label("common random numbers")
    dropdown = page.get_by_label("update rule")
    for change, undo in [
        (lambda: handle.press("ArrowLeft"), lambda: handle.press("ArrowRight")),
        (checkbox.check, checkbox.uncheck),
        (lambda: dropdown.select_option("Rprop"), lambda: dropdown.select_option("normalised step")),
        (lambda: enter_value(page, "seed", "3"), lambda: enter_value(page, "seed", "0")),
    ]:
        change()
        expect(result).to_have_css("opacity", "0.3")
        undo()
        expect(result).to_have_css("opacity", "1")

    handle.press("ArrowLeft")
    expect(result).to_have_css("opacity", "0.3")
    (file.parent / "release").touch()
    expect(result.locator("pre")).to_contain_text("Settings(step_size=0.2), seed=0")
    expect(result).to_have_css("opacity", "1")


def test_step_size_bounds_are_enabled_only_under_rprop(open_page, expect):
    page, _ = run_lecture(open_page)
    text_box = locate_text_box(page, "step-size bounds")
    expect(text_box).to_be_disabled()
    page.get_by_label("update rule").select_option("Rprop")
    enter_value(page, "step-size bounds", "0.25,5")
    expect(page.locator(".hw-result pre")).to_contain_text("cap=(0.25, 5")
    expect(page.locator(".hw-result")).to_have_css("opacity", "1")
    page.get_by_role("button", name="Reset").click()
    expect(text_box).to_be_disabled()


def test_visible_explorer_prefetches_before_first_change(open_page):
    page, file = open_page("lecture.ipynb")
    insert_cell(page, 0, "code", RECORDING_EXPLORER)
    run_cell(page, 0)
    deadline = time.monotonic() + 60
    while not (file.parent / "drawn_2").exists():
        assert time.monotonic() < deadline
        page.wait_for_timeout(100)


def test_animation_plays_without_kernel_and_stops_at_end_or_reset(open_page, expect):
    page, _ = run_lecture(open_page)
    step_label, play_button = page.locator(".hw-player output"), page.locator(".hw-player button")
    play_button.click()
    expect(step_label).to_have_text(re.compile(r"step \d\d"))
    page.get_by_role("button", name="Reset").click()
    expect(play_button).to_have_text("Play")
    page.wait_for_timeout(500)
    expect(step_label).to_have_text("step 0")

    enter_value(page, "iteration k", "0")
    expect(page.locator(".hw-player svg")).to_contain_text("k = 0")
    play_button.click()
    expect(step_label).to_have_text(
        f"step {len(cartpole.trajectory([0, 0, 0, 0])) - 1}: the pole fell past 12°"
    )
    expect(play_button).to_have_text("Play")
    enter_value(page, "iteration k", "200")
    expect(page.locator(".hw-player svg")).to_contain_text("k = 200")
    expect(step_label).to_have_text("step 0")

    block_kernel = "import time; time.sleep(600)"
    page.evaluate(f"code => void {SESSION_CONTEXT}.session.kernel.requestExecute({{code}})", block_kernel)
    pole = page.locator(".hw-player .pole")
    page.locator(".hw-player input").fill("100")
    before = pole.get_attribute("transform")
    play_button.click()
    expect(step_label).to_have_text(re.compile(r"step 1[2-9]\d|step [2-9]\d\d"))
    play_button.click()
    paused = step_label.text_content()
    page.wait_for_timeout(300)
    assert step_label.text_content() == paused
    assert pole.get_attribute("transform") != before


@pytest.mark.parametrize("name", ["hw09_policy_gradient.ipynb", "hw13_apprenticeship_learning.ipynb"])
def test_real_notebook_saves_runs_fits_projector_and_exports(open_page, expect, name):
    stored = nbformat.read(NOTEBOOKS / name, 4)
    page, file = open_page(name, **PROJECTOR)
    partial_save_count = 0
    for saved in save_during_run_all(page, file):
        assert [cell.source for cell in saved.cells] == [cell.source for cell in stored.cells]
        assert set(get_markdown_outputs(saved)) <= set(get_markdown_outputs(stored))
        partial_save_count += len(get_markdown_outputs(saved)) < len(get_markdown_outputs(stored))
    assert partial_save_count >= 2
    assert get_sources(page) == [cell.source for cell in stored.cells]
    unnumbered = re.compile(r"(Figure|Table) \?|\?\?")
    expect(page.locator(".jp-RenderedMarkdown", has_text=unnumbered)).to_have_count(0)

    expect(page.locator(".hw-explorer")).to_have_count(2)
    for text in PROGRESS_BAR, "does not hold", "The PDF omits", "No renderer", "Traceback":
        expect(page.locator(".jp-OutputArea", has_text=text)).to_have_count(0)
    assert page.locator("mjx-container").count() > 50
    expect(page.locator("mjx-merror, mjx-mtext[style*='red']")).to_have_count(0)
    find_overflow = "els => els.filter(el => el.scrollWidth > el.clientWidth + 2).map(el => el.textContent)"
    equations_and_labels = page.locator("mjx-container[display], .hw-explorer .widget-label")
    assert equations_and_labels.evaluate_all(find_overflow) == []

    for explorer in page.locator(".hw-explorer").all():
        image = explorer.locator("img")
        before = image.get_attribute("src")
        explorer.locator(".noUi-handle").first.press("ArrowRight")
        expect(image).not_to_have_attribute("src", before)
        height = image.bounding_box()["y"] + image.bounding_box()["height"] - explorer.bounding_box()["y"]
        assert height <= page.locator(".jp-WindowedPanel-outer").bounding_box()["height"]

    execute_command(page, "docmanager:save")
    assert get_markdown_outputs(nbformat.read(file, 4)) == get_markdown_outputs(stored)
    assert not PROGRESS_BAR.search(file.read_text("utf-8"))

    pages = export_pdf(page)
    assert "Summary." in pages[0]
    assert not re.search(r"Predict first|out of date|Not printed|\?\?", " ".join(pages))
