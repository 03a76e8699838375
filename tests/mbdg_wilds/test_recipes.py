import shutil

import pytest
import torch
import torch.nn.functional as F

import domainbed
from domainbed.datasets import WILDSCamelyon
from domainbed.datasets.download.recipes import DOWNLOADS
from domainbed.datasets.download.sources import Link
from domainbed.engine.steps import Stepper
from mbdg_wilds import __main__ as trainer
from mbdg_wilds.data import load_dataset
from mbdg_wilds.randaugment import RandAugment
from mbdg_wilds.resolution import resolve
from mbdg_wilds.stand_in import write_camelyon17, write_fmow
from tests.emulated_graphs import emulate_graphs
from tests.helpers import prepare_wilds


def resolved(dataset, *more, root="."):
    return resolve(trainer.parse_args(["--dataset", dataset, "--data-root", str(root), *more]))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    write_camelyon17(folder := tmp_path_factory.mktemp("wilds"), patches=150)
    write_fmow(folder, images=150)
    return folder


@pytest.mark.parametrize(
    ("algorithm", "name", "camelyon17", "fmow", "in_domainbed"),
    [
        ("IRM", "irm_lambda", 1, 1, 100),
        ("CORAL", "mmd_gamma", 0.1, 0.1, 1),
        ("DANN", "lambda", 0.1, 1, 1),
    ],
)
def test_penalties_have_the_official_weights(algorithm, name, camelyon17, fmow, in_domainbed):
    def weight(dataset, *more):
        return resolved(dataset, "--train-alg", algorithm, *more).hparams[name]

    assert (weight("camelyon17"), weight("fmow")) == (camelyon17, fmow)
    assert weight("camelyon17", "--no-official-recipe") == in_domainbed
    assert weight("fmow", "--hparams", f'{{"{name}": 7}}') == 7


@pytest.mark.parametrize(
    ("dataset", "algorithm", "shape"), [("camelyon17", "IRM", [16] * 2), ("fmow", "CORAL", [4] * 8)]
)
def test_a_batch_holds_a_few_random_domains(root, tmp_path, dataset, algorithm, shape):
    flags = {"dataset": dataset, "data_root": root, "algorithm": algorithm, "batch_size": 32}
    run = prepare_wilds(tmp_path / "run", **flags).start()
    assert [len(labels) for _, labels in run.prepare(*run.fetch(0))[0]] == shape
    drawn = [set(run.parts_in_batch(step)) for step in range(30)]
    assert {len(parts) for parts in drawn} == {len(shape)}
    assert len(set.union(*drawn)) == len(run.samplers) > len(shape)
    assert isinstance(run.augmentation(), RandAugment) == (algorithm == "CORAL")
    assert Stepper(run)(0)["loss"] > 0


def test_dann_reverses_the_gradient_of_the_true_domains_loss(root, tmp_path):
    flags = {"dataset": "camelyon17", "data_root": root, "algorithm": "DANN"}
    run = prepare_wilds(tmp_path / "run", **flags, weight_decay=0, lr=0.5).start()
    step = next(step for step in range(99) if list(run.parts_in_batch(step)) == [1, 2])
    minibatches, dann = run.prepare(*run.fetch(step))[0], run.algorithm
    images, labels = map(torch.cat, zip(*minibatches, strict=True))
    features = dann.featurizer(images)
    loss = F.cross_entropy(dann.classifier(features), labels)
    penalty = 0.1 * F.cross_entropy(dann.discriminator(features), torch.tensor([1] * 8 + [2] * 8))

    expected = {}
    for network, rate, objective in [
        (dann.featurizer, 0.05, loss - penalty),
        (dann.classifier, 0.5, loss),
        (dann.discriminator, 0.5, penalty),
    ]:
        weight = next(network.parameters())
        expected[weight] = (
            weight - rate * torch.autograd.grad(objective, weight, retain_graph=True)[0]
        )
    dann.update(minibatches)
    torch.testing.assert_close(list(expected), list(expected.values()))


def test_the_official_dann_saves_a_model_that_knows_what_it_saw(root, tmp_path):
    flags = {"dataset": "camelyon17", "data_root": root, "algorithm": "DANN"}
    (run := prepare_wilds(tmp_path / "run", **flags)).execute()
    seen = domainbed.load(tmp_path / "run").seen
    assert len(seen["train"]) == len(run.data.whole("train"))
    assert len(seen["validation"]) == len(run.data.whole("val"))


def test_half_an_archive_never_becomes_the_dataset(root, server, tmp_path, monkeypatch):
    archive = shutil.make_archive(tmp_path / "archive", "gztar", root / "camelyon17_v1.0")
    with open(archive, "rb") as file:
        server.files["archive"] = file.read()
    link = Link(f"{server.url}/archive", "archive.tar.gz")
    monkeypatch.setitem(
        DOWNLOADS, "WILDSCamelyon", DOWNLOADS["WILDSCamelyon"]._replace(sources=[link])
    )
    monkeypatch.setattr(WILDSCamelyon, "PUBLISHED_COUNTS", ())
    config = resolved("camelyon17", "--download", "--image-size", "16", root=tmp_path / "data")

    server.hangs_up_after = len(server.files["archive"]) // 2
    with pytest.raises(domainbed.UserError, match="closed early"):
        load_dataset(config)
    assert not (tmp_path / "data/camelyon17_v1.0").exists()
    server.hangs_up_after, server.is_like_codalab = None, True
    assert sum(load_dataset(config).sizes()) == 150


def test_a_replayed_graph_follows_each_batchs_domains_and_draws(root, tmp_path, monkeypatch):
    def losses():
        flags = {"dataset": "camelyon17", "data_root": root, "algorithm": "DANN"}
        take_step = Stepper(prepare_wilds(tmp_path / "run", **flags).start())
        return [float(take_step(step)["disc_loss"]) for step in range(10)]

    plain, graphs = losses(), emulate_graphs(monkeypatch)
    assert losses() == pytest.approx(plain)
    assert graphs[0].replays > 3
