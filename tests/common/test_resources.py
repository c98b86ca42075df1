"""Limits that the machine sets: on memory, and on where a process may write."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import genoval as gv


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize(("limit", "counted"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_ulimit_is_counted(limit, counted):
    herd = gv.simulate_population(individuals=12_000, markers=0)
    model = gv.Model("y ~ sex + (1|herd)", herd.phenotypes, relationship=gv.pedigree_relationship(herd.pedigree))
    process, limit = psutil.Process(), getattr(psutil, limit)
    before = process.rlimit(limit)
    process.rlimit(limit, (getattr(process.memory_info(), counted) + 10**9, before[1]))
    try:
        with pytest.raises(gv.SizeError, match=r"and (1|0\.\d+) GB is free"):
            model.fit(solver="dense")
    finally:
        process.rlimit(limit, before)


def test_it_runs_with_nowhere_to_keep_compiled_code(tmp_path):
    # A file where a folder is needed stops even the superuser, whom permissions do not.
    package = shutil.copytree(gv.__path__[0], tmp_path / "genoval", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in {source.parent for source in Path(package).rglob("*.py")}:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA", "NUMBA_CACHE_DIR"], str(tmp_path / "home"))
    code = (
        "import genoval as gv, pandas as pd;"
        "family = pd.DataFrame({'id': ['c', 'd'], 'sire': ['a', 'a'], 'dam': ['b', 'c']});"
        "print(gv.__file__, gv.pedigree_relationship(family).diagonal().max())"
    )
    environment = os.environ | places | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == [str(package / "__init__.py"), "1.25"], done.stderr
