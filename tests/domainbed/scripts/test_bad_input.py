import pytest

from domainbed.scripts import train
from tests.helpers import file_contents, make_image_tree, refusal, run_train

OUTSIDE = "tests.outside_algorithms:Restless"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"algorithm": "MBGD"}, "unknown algorithm 'MBGD'; did you mean 'MBDG'?"),
        ({"algorithm": "nowhere:Thing"}, "cannot import the algorithm"),
        ({"algorithm": "mine/method.py:Thing"}, "package.module:Class"),
        ({"algorithm": OUTSIDE + "s"}, "did you mean 'Restless'?"),
        ({"algorithm": OUTSIDE, "hparams": {"batch_sise": 4}}, "did you mean 'batch_size'?"),
        ({"dataset": "ColourMNIST"}, "did you mean 'ColoredMNIST'?"),
        ({"dataset": "PACS"}, "PACS needs --data_dir"),
        ({"dataset": "PACS", "data_dir": "nowhere"}, "nowhere does not exist"),
        ({"dataset": "PACS", "data_dir": "."}, "PACS does not exist"),
        ({"hparams": {"weightdecay": 1}}, "did you mean 'weight_decay'?"),
        ({"hparams": {"mbdg_gamma": 1}}, "unknown hyperparameter 'mbdg_gamma'"),
        ({"hparams": {"lr": "fast"}}, "lr must be a number, not 'fast'"),
        ({"hparams": {"lr": 0}}, "lr must be above 0"),
        ({"hparams": {"lr": float("nan")}}, "lr must be finite"),
        ({"hparams": {"batch_size": 2.5}}, "batch_size must be a whole number"),
        ({"hparams": {"batch_size": True}}, "batch_size must be a whole number"),
        ({"hparams": {"class_balanced": "false"}}, "must be true or false"),
        ({"hparams": {"resnet_dropout": 1}}, "must be below 1"),
        ({"hparams": {"cnn_width": 12}}, "must be a multiple of 8"),
        ({"hparams": {"backbone": "resnet5O"}}, "did you mean 'resnet50'?"),
        ({"hparams": {"backbone": "zzz"}}, "known ones is like it"),
        ({"hparams": "{'lr': 1}"}, "not valid JSON"),
        ({"hparams": {"backbone": "densenet121", "pretrained": False}}, "take images of 28 px"),
        ({"hparams": '{"lr": 1, "lr": 2}'}, "'lr' is given twice"),
        ({"algorithm": "CORAL", "hparams": {"batch_size": 1}}, "a batch_size of at least 2"),
        ({"algorithm": "SANDMask", "hparams": {"tau": 1}}, "tau must be below 1"),
        ({"algorithm": "Transfer", "hparams": {"gda": True}}, "nothing learns"),
        ({"algorithm": "CausIRL_MMD", "task": "domain_adaptation"}, "cannot adapt"),
        ({"dataset": "tests.helpers:Thing"}, "no subclass of domainbed's Dataset"),
        ({"hparams": {"swad_n_converge": 2}}, 'without "swad": true'),
        ({"hparams": "[1]"}, "must be a JSON object"),
        ({"test_envs": 7}, "there is no domain '7'"),
        ({"test_envs": -1}, "there is no domain '-1'"),
        ({"test_envs": [0, 1, 2]}, "leaves none to train on"),
        ({"holdout_fraction": 0.01}, "too few images for a validation split"),
        ({"task": "domain_adaptation", "uda_holdout_fraction": 0.5}, "ERM cannot adapt"),
        ({"task": "domain_adaptation", "algorithm": OUTSIDE}, "raise --uda_holdout_fraction"),
        ({"algorithm": "MBDG", "hparams": {"mbdg_model_path": "g.pt"}}, "g.pt does not exist"),
        (
            {"algorithm": "MBDG", "hparams": {"mbdg_config_path": "g.yaml"}},
            "cannot read the config",
        ),
        ({"algorithm": "MBDG", "hparams": {"mbdg_config_path": "224px"}}, "needs images of 64 px"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(tmp_path, flags, cause):
    assert cause in refusal(tmp_path / "run", **{"dataset": "Debug28"} | flags)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("argv", [["--steps", "0"], ["--holdout_fraction", "1"], ["--colour"]])
def test_bad_flags_get_one_line(argv, capsys):
    with pytest.raises(SystemExit, match="2"):
        train.main(argv)
    (line,) = capsys.readouterr().err.splitlines()
    assert argv[0] in line


def test_a_missing_hyperparameter_is_named_and_leaves_the_folder_usable(tmp_path):
    flags = {"dataset": "Debug28", "algorithm": OUTSIDE, "steps": 1}
    assert "the algorithm needs 'lr_x'" in refusal(tmp_path, **flags, hparams={"batch_size": 2})
    assert run_train(tmp_path, **flags, hparams={"batch_size": 2, "lr_x": 1})["step"] == 0


def test_a_folder_of_another_configuration_or_other_data_is_left_alone(on_tree, tmp_path):
    run_train(folder := tmp_path / "run", **on_tree)
    before = file_contents(folder)
    assert "seed is 0 there and 1 here" in refusal(folder, **on_tree, seed=1)
    (on_tree["data_dir"] / "west/flat/0.png").unlink()
    assert "data_fingerprint is" in refusal(folder, **on_tree)
    assert file_contents(folder) == before


def test_a_folder_of_domainbeds_is_left_alone(tmp_path):
    (tmp_path / "results.jsonl").write_text("{}\n")
    assert "holds other results" in refusal(tmp_path, dataset="Debug28")
    assert file_contents(tmp_path) == {tmp_path / "results.jsonl": b"{}\n"}


def test_a_tree_without_domain_folders_is_explained(tmp_path):
    flat = make_image_tree(tmp_path / "images") / "east"
    assert "(domain/class/image)" in refusal(tmp_path, dataset="ImageFolder", data_dir=flat)
