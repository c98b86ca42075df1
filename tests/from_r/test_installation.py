"""Installing the R package as the README says, for someone who has never installed the Python one."""

import os
import re
import shutil
import sys
import venv
from pathlib import Path

import pytest
from r_support import require_r_packages, succeed
from support import ROOT

import genoval as gv


@pytest.mark.skipif(sys.platform == "win32", reason="it sets up a POSIX path")
def test_the_readmes_line_installs_a_package_that_starts(tmp_path):
    require_r_packages("remotes", "reticulate")
    (line,) = re.findall(r"`(remotes::install_[^`]*)`", (ROOT / "README.md").read_text("utf-8"))
    clone = tmp_path / "my clone"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests"))

    venv.create(tmp_path / "bare", symlinks=True)
    for program in ("R", "Rscript"):
        (tmp_path / "bare/bin" / program).symlink_to(shutil.which(program))
    (tmp_path / "library").mkdir()
    # With no repository to consult, remotes stays off the network.
    (tmp_path / "src/contrib").mkdir(parents=True)
    (tmp_path / "src/contrib/PACKAGES").touch()
    (tmp_path / "profile").write_text(f"options(repos = c(CRAN = '{tmp_path.as_uri()}'))\n")
    inherited = {name: value for name, value in os.environ.items() if not re.match("PYTHON|RETICULATE|VIRTUAL", name)}
    environment = inherited | {
        "PATH": os.pathsep.join([str(tmp_path / "bare/bin"), os.defpath]),
        "R_LIBS": os.pathsep.join(filter(None, [str(tmp_path / "library"), os.environ.get("R_LIBS")])),
        "R_PROFILE_USER": str(tmp_path / "profile"),
        "R_USER_CACHE_DIR": str(tmp_path / "cache"),
        # As behind a firewall, reticulate cannot provide Python, and pip fills a new environment from its mirror.
        "RETICULATE_UV": shutil.which("false"),
        "RETICULATE_VIRTUALENV_STARTER": sys.base_prefix,
        "PIP_COMPILE": "0",
    }
    succeed("Rscript", "-e", line, cwd=clone, env=environment)
    shutil.rmtree(clone)

    first_call = r"""library(genoval)
        stopifnot(!any(vapply(Sys.which(c("python3", "python")), genoval:::has_genoval, NA)))
        herd <- gv_simulate(individuals = 100, markers = 0)
        module <- reticulate::import("genoval.io.output")
        cat("", module$`__file__`, sum(herd$phenotypes$y), sep = "\n")
    """
    (tmp_path / "first.R").write_text(first_call)
    *_, module, total = succeed("Rscript", "first.R", cwd=tmp_path, env=environment).splitlines()
    assert Path(module).is_relative_to(tmp_path / "cache")
    assert float(total) == pytest.approx(gv.simulate_population(individuals=100, markers=0).phenotypes["y"].sum())
