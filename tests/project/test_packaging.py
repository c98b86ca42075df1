"""The package as users install it, away from the checkout."""

import os
import subprocess
import sys

from support import ROOT


def test_the_demo_runs_from_an_installed_wheel(tmp_path):
    # `build` goes through the sdist, so a file that only the checkout has would be missed here as for users.
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True, capture_output=True)
    site = tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, *tmp_path.glob("*.whl")],
        check=True,
    )
    code = "import genoval.cli; print(genoval.__file__); genoval.cli.main()"
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(
        [sys.executable, "-c", code, "demo"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(site))
    assert "dispersion" in (tmp_path / "demo/report.html").read_text(encoding="utf-8").lower()
    assert (site / "genoval/_data/r_bridge/DESCRIPTION").exists()
