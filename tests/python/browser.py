"""Opens the page of `frit explain --html` in Chromium, and reports what a user would see."""

import html
import json
import re
import shutil
import subprocess

import pytest

# It clicks each kernel in turn.
INSPECTION = """<script>
const shown = () => [...document.querySelectorAll("article")].filter((card) => card.offsetHeight);
const overlap = (one, two) => one.right > two.left && Math.abs(one.top - two.top) < 4;
const kernels = [...document.querySelectorAll(".kernels a")].map((link) => {
  const [ops, layer, amount, shape] = [...link.querySelectorAll("text")].map((text) =>
    text.getBoundingClientRect());
  location.hash = link.getAttribute("href");
  return {
    label: link.querySelector("text").textContent,
    overlaps: overlap(ops, amount) || overlap(layer, shape),
    cards: shown().map((card) => card.innerText),
  };
});
const report = {
  kernels,
  loaded: performance.getEntriesByType("resource").length,
  scrolls_sideways: document.documentElement.scrollWidth > innerWidth,
  boxes_in_arena: document.querySelectorAll(".arena rect").length,
};
document.body.innerHTML = "<output></output>";
document.querySelector("output").textContent = JSON.stringify(report);
</script>"""


def inspect(page):
    if not shutil.which("chromium"):
        pytest.skip("it needs the program chromium")
    copy = page.with_name("inspected.html")
    copy.write_text(page.read_text() + INSPECTION)
    flags = ["--headless", "--no-sandbox", "--window-size=1280,900", "--dump-dom"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={page.parent / 'profile'}"]
    result = subprocess.run(
        ["chromium", *flags, copy.as_uri()], capture_output=True, text=True, check=True, timeout=300
    )
    return json.loads(html.unescape(re.search("<output>(.*)</output>", result.stdout)[1]))
