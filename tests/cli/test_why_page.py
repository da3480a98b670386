"""The page of `coracle why -o html`, as a browser shows it."""

import os
import re
from pathlib import Path

from harness.cluster import run

HOSTILE = '</pre><img src=x onerror="document.title=1"><script>document.title=2</script>'


def test_a_browser_shows_the_findings_and_runs_nothing_that_was_pasted(coracle, tmp_path):
    paste = (Path(__file__).parents[1] / "why/cases/exit-137-german-prose/input.txt").read_text()
    page = tmp_path / "why.html"
    page.write_text(coracle.run("why", "-", "-o", "html", stdin=paste.replace("will be restarted", HOSTILE)).stdout)
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update"
    sandbox = ["--no-sandbox"] * (os.geteuid() == 0)
    dom = run(
        "chromium", *flags.split(), *sandbox, f"--user-data-dir={tmp_path}/profile", "--dump-dom", page.as_uri()
    ).stdout
    assert re.findall(r"<(?:title|h1|h2)>(.*?)<", dom) == [
        "coracle why",
        "One thing is wrong",
        "Who owns what",
        "Timeline",
    ]
    assert "liveness-probe-kills" in dom and "&lt;img src=x" in dom
    assert "<img" not in dom and "<script" not in dom
