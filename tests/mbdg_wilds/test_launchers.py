import json
import time

import psutil
import pytest

from mbdg_wilds.stand_in import write_camelyon17
from tests.helpers import assert_same_models, computed_records
from tests.processes import PROJECT, finish, free_port, start


@pytest.mark.slow
def test_mbdg_beats_erm_at_the_stand_ins_test_hospital(tmp_path):
    names = ("ERM", "MBDG")
    finish(
        *(
            start([PROJECT / "launch.sh"], tmp_path, TRAIN_ALG=name, RESULTS_PATH=f"my {name}")
            for name in names
        )
    )
    erm, mbdg = (json.loads((tmp_path / f"my {name}/summary.json").read_text()) for name in names)
    assert mbdg["synthetic"]
    assert mbdg["test"]["test"]["acc_avg"] > erm["test"]["test"]["acc_avg"]


@pytest.mark.slow
def test_a_killed_rank_stops_both_nodes_and_a_relaunch_resumes_exactly(tiny_config, tmp_path):
    write_camelyon17(tmp_path / "my data", patches=400)
    settings = {
        "DATA_ROOT": "my data",
        "MUNIT_CONFIG_PATH": tiny_config,
        "ARCH": "mnist_cnn",
        "N_EPOCHS": 3,
        "BATCH_SIZE": 2,
    }
    argv = [PROJECT / "dist_launch.sh", "--image-size", 16, "--hparams", '{"cnn_width": 8}']

    def start_two_nodes():
        nodes = {"N_NODES": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
        common = settings | nodes | {"N_GPUS_PER_NODE": 1, "RESULTS_PATH": "nodes"}
        return [start(argv, tmp_path, **common, NODE_RANK=rank) for rank in range(2)]

    nodes, folder = start_two_nodes(), tmp_path / "nodes"
    while not (folder / "model_selected.pkl").exists():
        if nodes[0].poll() is not None:
            pytest.fail(nodes[0].communicate()[0])
        time.sleep(0.01)
    time.sleep(0.1)  # into the second epoch
    (rank,) = psutil.Process(nodes[1].pid).children()
    rank.kill()
    for node in nodes:
        node.communicate(timeout=30)
        assert node.returncode != 0
    assert not (folder / "done").exists()

    assert "Resuming after step" in finish(*start_two_nodes())
    finish(start(argv, tmp_path, **settings, N_GPUS_PER_NODE=2, RESULTS_PATH="one node"))
    assert computed_records(folder) == computed_records(tmp_path / "one node")
    assert_same_models(folder, tmp_path / "one node")
