import shutil
from pathlib import Path

import numpy as np
import pytest

import bigsub
from tests.support.data import faces, pixels, store_of

HOSTILE = '<b>x</b>"><img src=http://127.0.0.1:1/a>'


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on the path")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        arguments = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=chromium, args=arguments)


def opened(browser, name):
    page, requests = browser.new_page(viewport={"width": 1366, "height": 768}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url := Path(name).absolute().as_uri())
    assert [request for request in requests if not request.startswith("data:")] == [url]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return page


@pytest.mark.parametrize("method", ["pca", "kpca", "fisher", "icdca"])
def test_the_page_of_each_method(cli, browser, method):
    images, labels = faces(8, 9)
    labels[:9], turn = HOSTILE, np.arange(72) % 9 // 3
    store_of("test", images[turn == 2], labels[turn == 2])
    for day in range(2):
        store_of("store", images[turn == day], labels[turn == day])
        cli("fit", "store", "model", "--method", method, "-k", 2)
    result = cli.json("report", "model", "page.html", "--test", "test")
    page = opened(browser, "page.html")
    expected = {"Spectrum", "First components", "Rank-k accuracy", "Worst mistakes", "Versions"}
    expected |= {"Component faces", "ROC"}
    expected |= {"Reconstructions"} if method == "pca" else set()
    assert set(page.locator("h2").all_inner_texts()) == expected
    assert page.locator(".band").count() == method.endswith("pca")
    assert HOSTILE in page.locator("ul").inner_text()
    assert page.locator("b").count() == 0
    assert f"{bigsub.evaluate('model', 'test').accuracy:.1%}" in page.locator("dl").inner_text()
    assert f"embeds {result['n_photographs']} photographs" in page.locator("#privacy").inner_text()

    cli("report", "model", "bare.html", "--test", "test", "--faces", 0)
    bare = opened(browser, "bare.html")
    assert bare.locator("img").count() == 3
    assert "no photograph" in bare.locator("#privacy").inner_text()


def test_thousands_of_labels_stay_legible(cli, browser):
    store_of("store", pixels(8000), [f"Some_Long_Name_{row % 5749}" for row in range(8000)])
    cli("fit", "store", "model", "-k", 20)
    cli("report", "model", "page.html")
    page = opened(browser, "page.html")
    assert page.locator("li").count() == 9
    assert "5,741 other labels" in page.locator("ul").inner_text()
    heights = page.evaluate(
        "[...document.querySelectorAll('text')].map(t => t.getBBox().height * t.getScreenCTM().d)"
    )
    assert min(filter(None, heights)) > 11
    assert Path("page.html").stat().st_size < 1e6


def test_a_model_from_a_table_in_memory(cli):
    bigsub.IncrementalPCA(1).fit(np.random.default_rng(0).normal(size=(20, 3))).save("model")
    assert cli.json("report", "model", "page.html")["n_photographs"] == 0
    assert "Spectrum" in Path("page.html").read_text()
