"""Run the code in the README and the manual.

A `text` block straight after a `python` block is what that prints, and a picture there
is what it draws. `python -m tests.manual` rewrites both from the code.
"""

import contextlib
import io
import os
import re
import tempfile
import types
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_EXAMPLE = re.compile(
    r"```python\n(?P<code>.*?)```\n(?:\n```text\n(?P<output>.*?)```\n)?(?P<picture>\n!\[[^\]]*\]\((?P<file>[^)]*)\)\n)?",
    re.DOTALL,
)


def rerun(page, draw=False):
    """Return the page's text with fresh output."""
    import matplotlib.pyplot as plt
    import pandas as pd

    script = types.ModuleType("__main__")

    def run(match):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(match["code"], str(page), "exec"), vars(script))
        if draw and match["file"]:
            plt.savefig(page.parent / match["file"], dpi=90)
        plt.close("all")
        lines = "".join(
            line.rstrip() + "\n" for line in printed.getvalue().splitlines()
        )
        output = f"\n```text\n{lines}```\n" if lines else ""
        return f"```python\n{match['code']}```\n{output}{match['picture'] or ''}"

    display = pd.option_context(
        "display.width", 110, "display.max_columns", 30, "display.max_colwidth", 60
    )
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), display:
        return _EXAMPLE.sub(run, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    os.environ["MPLBACKEND"] = "Agg"
    for page in PAGES:
        page.write_text(rerun(page, draw=True), encoding="utf-8")
