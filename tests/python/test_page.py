"""The HTML report, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright
from support import ROOT, onnxprep, parse

import onnx

HOSTILE = '</script><img src=x onerror="window.injected=1"><!--'


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


def opened(browser, path):
    """The page, once it has loaded with no error and asked for nothing but itself."""
    page, faults, requests = browser.new_page(), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    page.wait_for_selector("canvas")
    assert (faults, requests) == ([], [path.as_uri()])
    return page


def tip_at(page, selector, across, down):
    canvas = page.locator(selector).first
    box = canvas.bounding_box()
    canvas.hover(position={"x": 78 + across * (box["width"] - 78), "y": down * box["height"]})
    return page.inner_text("#tip")


def test_the_report_shows_the_rewrite_and_names_stay_text(browser, tmp_path):
    model = parse("""g (float[64,64] x) => (float[64,64] y) {
        same = Identity(x)  [a] h = MatMul(same, same)  [b] y = Relu(h) }""")
    model.graph.node[1].output[0] = model.graph.node[2].input[0] = model.graph.node[1].name = HOSTILE
    onnx.save(model, tmp_path / "in.onnx")
    onnxprep(tmp_path / "in.onnx", tmp_path / "out.onnx", "--report", tmp_path / "report.html")
    page = opened(browser, tmp_path / "report.html")

    assert "3 → 2" in page.inner_text(".figures")
    assert "made" in page.inner_text(".remarks")
    assert HOSTILE in page.inner_text("main")
    tips = [tip_at(page, ".arena canvas", 0.25, down) for down in (0.25, 0.7)]
    assert {tip.split("\n")[0] for tip in tips} == {"x", HOSTILE}
    assert page.evaluate("[window.injected, document.images.length]") == [None, 0]


def test_devices_are_listed(browser, tmp_path):
    onnxprep(ROOT / "models/copy-merge.onnx", tmp_path / "out.onnx")
    onnxprep("inspect", tmp_path / "out.onnx", "--html", tmp_path / "page.html")
    page = opened(browser, tmp_path / "page.html")
    assert page.locator(".arena").count() == 3
    assert page.locator("section:has-text('Devices and copies') tbody tr").count() == 3


def test_ten_thousand_nodes_stay_a_small_page_that_zooms_and_filters(browser, tmp_path):
    nodes = " ".join(f"s{i} = Identity(v{i})  [step{i}] v{i + 1} = Sin(s{i})" for i in range(10_000))
    onnx.save(parse(f"g (float[16] v0) => (float[16] v10000) {{ {nodes} }}"), tmp_path / "in.onnx")
    onnxprep(tmp_path / "in.onnx", tmp_path / "out.onnx", "--report", tmp_path / "report.html")
    page = opened(browser, tmp_path / "report.html")
    assert page.locator("*").count() < 1000

    page.fill(".remarks input", '"s9999"')
    assert page.locator(".remarks tbody tr").count() == 1

    def step_at(across):
        return int(tip_at(page, "canvas", across, 0.5).split()[1].rstrip(":"))

    start = step_at(0.5)
    page.mouse.down()
    end = step_at(0.55)
    page.mouse.up()
    assert 4900 < start <= step_at(0.02) < step_at(0.98) <= end < 5600


def test_the_report_shows_what_stayed_float32(browser, tmp_path):
    model = parse("g (float[8,8] x, float[8,8] w) => (float[8,8] y) { h = MatMul(x, w)  y = Exp(h) }")
    model.graph.node[1].name = HOSTILE
    onnx.save(model, tmp_path / "in.onnx")
    report = tmp_path / "report.html"
    onnxprep(tmp_path / "in.onnx", tmp_path / "out.onnx", "--precision", "float16", "--report", report)
    text = opened(browser, report).inner_text(".precision")
    assert "Lossy: 1 of 2 float32 nodes now compute in float16" in text
    assert "exponentials" in text and HOSTILE in text


def test_narrowed_weights_are_listed(browser, tmp_path):
    report = tmp_path / "report.html"
    onnxprep(ROOT / "models/weights.onnx", tmp_path / "out.onnx", "--weights", "int4", "--report", report)
    row = opened(browser, report).locator("section", has_text="Large weights").locator("tbody td")
    assert row.all_inner_texts() == ["int4", "matrix", "1", "8.0 KiB", "1.3 KiB"]


def test_the_arena_is_drawn_for_the_sizes_of_the_peak(browser, tmp_path):
    model = parse("g (float[batch,3,height,width] x) => (float[batch,3,height,width] y) { y = Relu(x) }")
    onnx.save(model, tmp_path / "in.onnx")
    onnxprep("inspect", tmp_path / "in.onnx", "--html", tmp_path / "page.html")
    page = opened(browser, tmp_path / "page.html")
    # Two images of 3 x 512 x 512 floats.
    assert "6.0 MiB" in page.inner_text(".figures")
    assert "Arena of device 0: 6.0 MiB" in page.inner_text(".arena")
