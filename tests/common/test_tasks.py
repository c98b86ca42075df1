"""An executor that fails ends the job with one message."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import genoval as gv
from genoval.common.tasks import run_tasks


@pytest.fixture
def idle_cluster():
    """It has no workers, so whatever it is sent waits."""
    distributed = pytest.importorskip("distributed")
    place = {"protocol": "tcp", "host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with distributed.LocalCluster(n_workers=0, processes=False, **place) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def herd():
    return gv.simulate_population(individuals=150, markers=100, sires=5)


def test_a_closed_client(idle_cluster, herd):
    model = gv.Model("y ~ sex", herd.phenotypes, relationship=gv.pedigree_relationship(herd.pedigree))
    with idle_cluster.get_client() as client:
        executor = client.get_executor()
    with pytest.raises(gv.GenovalError, match="scheduler or its workers stopped"):
        gv.cross_validate(model, folds=2, executor=executor)


def test_a_scheduler_that_closes_under_a_command(idle_cluster, herd, tmp_path):
    from genoval.io.genotypes import write_bed

    write_bed(herd.genotypes, tmp_path / "herd.bed")
    line = f"-m genoval grm --genotypes herd.bed --out G.npy --scheduler {idle_cluster.scheduler_address}"
    environment = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
    with subprocess.Popen(
        [sys.executable, *line.split()], cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True
    ) as command:
        try:
            while not idle_cluster.scheduler.tasks and command.poll() is None:
                time.sleep(0.05)
            idle_cluster.close()
            message = command.communicate(timeout=60)[1]
        finally:
            command.kill()
    assert message.startswith("Error: The scheduler or its workers stopped"), message
    assert (command.returncode, message.count("\n")) == (1, 1), message
    assert sorted(os.listdir(tmp_path)) == ["herd.bed", "herd.bim", "herd.fam"]


def test_an_error_of_the_work_is_raised_as_it_is():
    with ThreadPoolExecutor(1) as pool, pytest.raises(ZeroDivisionError, match="zero"):
        run_tasks("Dividing", divmod, [(1, 0)], pool)
