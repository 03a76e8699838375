import json
from itertools import islice, product

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from domainbed.algorithms import MBDG, ModelBased, draws, get_algorithm_class, transfer
from domainbed.algorithms.descent import optimizers_of
from domainbed.algorithms.gradient_matching import gradient_variances
from domainbed.algorithms.model_based import divergence
from domainbed.engine.device import CPU
from domainbed.engine.runtime import Runtime
from domainbed.hparams_registry import default_hparams
from tests.helpers import CLASSIFIERS, GOLDEN


def stand_in_translator(x):
    return 0.5 * x.flip(1) + 0.25


def build(name, **hparams):
    hparams = default_hparams(name, "Debug28") | {"mlp_width": 8} | hparams
    algorithm = get_algorithm_class(name)((6,), 3, 3, hparams)
    if isinstance(algorithm, ModelBased):
        algorithm.use_translator(stand_in_translator)
    return algorithm


class Golden:
    """Four updates by the original, and our algorithm with the same initial weights."""

    def __init__(self, name):
        folder = GOLDEN / "updates"
        self.case = json.loads((folder / f"{name}.json").read_text())
        self.arrays = {k: torch.from_numpy(v) for k, v in np.load(folder / f"{name}.npz").items()}
        self.algorithm = build(name, **self.case["hparams"])
        initial = {k[5:]: v for k, v in self.arrays.items() if k.startswith("init/")}
        if name == "GroupDRO":
            initial["q"] = torch.ones(3)  # the original's is empty until its first step
        if name.startswith("MBD"):
            initial = self.algorithm.state_dict() | initial
        self.algorithm.load_state_dict(initial)
        if name == "TRM":
            for k in range(3):
                self.algorithm.probe_weights[k] = self.arrays[f"extra/clist.{k}.weight"]
                self.algorithm.probe_biases[k] = self.arrays[f"extra/clist.{k}.bias"]

    def tolerance(self, kind):
        return max(1e-5, 10 * (self.case.get("float32_error") or {}).get(kind, 0))

    def update(self, step):
        return self.algorithm.update(list(zip(*(self.arrays[k][step] for k in "xy"), strict=True)))

    def assert_matches(self):
        for step, expected in enumerate(self.case["returned"]):
            assert self.update(step) == pytest.approx(expected, abs=self.tolerance("returned"))
        logits, tolerance = self.algorithm.eval().predict(self.arrays["probe_x"]), self.tolerance
        expected = self.arrays["probe_logits"]
        torch.testing.assert_close(logits, expected, rtol=0, atol=tolerance("probe_logits"))

    def draws(self, kind):
        steps = self.case["draws"]
        return iter(torch.tensor(d["value"]) for step in steps for d in step if d["kind"] == kind)


RANDOM = ["Mixup", "MLDG", "CausIRL_CORAL", "CausIRL_MMD", "SagNet"]
CORRECTED = ["MTL", "SelfReg", "ADRMX", "TRM"]
WITHOUT_GOLDEN_UPDATES = ["ARM", "URM", "MBDG_DA", "MIRO"]


@pytest.mark.parametrize("eager", [True, False])
@pytest.mark.parametrize(
    "name", [n for n in CLASSIFIERS if n not in RANDOM + CORRECTED + WITHOUT_GOLDEN_UPDATES]
)
def test_golden_updates(name, eager):
    golden = Golden(name)
    for optimizer in optimizers_of(golden.algorithm):
        Runtime(CPU, eager).tune(optimizer)
    golden.assert_matches()


@pytest.mark.parametrize("name", RANDOM)
def test_golden_updates_given_the_originals_draws(name, monkeypatch):
    golden = Golden(name)
    orders, betas = golden.draws("torch.randperm"), golden.draws("numpy.beta")
    cuts, shares = golden.draws("numpy.randint"), golden.draws("torch.rand")
    shares = islice(shares, 0, None, 3)  # the original draws two more that it does not use
    monkeypatch.setattr(draws, "permutation", lambda *_: next(orders))
    monkeypatch.setattr(draws, "positions", lambda *_: next(cuts))
    monkeypatch.setattr(draws, "uniform", lambda *_, device: next(shares))
    monkeypatch.setattr(draws, "symmetric_beta", lambda n, *_: torch.stack([*islice(betas, n)]))
    golden.assert_matches()


def test_selfregs_first_loss_is_golden(monkeypatch):
    """Later ones differ, since only our projection head is trained."""
    golden = Golden("SelfReg")
    labels, orders = golden.arrays["y"][0].flatten(), golden.draws("torch.randperm")
    by_class = labels.sort()
    partners = torch.empty(2, len(labels), dtype=torch.int64)
    for label, partner in product(range(3), partners):
        members = by_class.indices[by_class.values == label]
        partner[members] = members[next(orders)]
    monkeypatch.setattr(draws, "classmates", lambda _, each=iter(partners): next(each))  # noqa: B008
    monkeypatch.setattr(draws, "symmetric_beta", lambda *_: next(golden.draws("numpy.beta"))[None])
    assert golden.update(0) == pytest.approx(golden.case["returned"][0], abs=1e-5)


def test_adrmxs_first_terms_are_golden_apart_from_the_remix():
    golden = Golden("ADRMX")
    ours, theirs = (
        terms | {"loss_remixed": 0, "loss_total": terms["loss_total"] - terms["loss_remixed"]}
        for terms in (golden.update(0), golden.case["returned"][0])
    )
    assert ours == pytest.approx(theirs, abs=1e-5)


def test_trms_first_transfer_risk_is_golden_given_the_originals_series(monkeypatch):
    """It overwrites the first term with the second. Its weights also change before its backward."""
    golden, series = Golden("TRM"), transfer.neumann_series
    monkeypatch.setattr(transfer, "neumann_series", lambda times, v: series(times, v) - times(v))
    for step, expected in enumerate(golden.case["returned"][:3]):
        assert golden.update(step) == pytest.approx(expected, abs=1e-5)


def test_the_neumann_series_inverts_a_tame_hessian_and_gives_up_on_a_wild_one():
    curvature = torch.tensor([0.8, 100]).view(2, 1, 1)
    inverse = transfer.neumann_series(curvature.mul, torch.ones(2, 1, 1))
    assert inverse.flatten().tolist() == pytest.approx([1 / 0.8, 1 - 99])


def test_mtl_classifies_features_beside_their_domains_running_mean():
    golden = Golden("MTL")
    mtl, embeddings = golden.algorithm, torch.zeros(3, 8)
    for step in range(2):
        with torch.no_grad():
            features = torch.stack([mtl.featurizer(x) for x in golden.arrays["x"][step]])
            embeddings = 0.9 * features.mean(1) + 0.1 * embeddings
            logits = mtl.classifier(torch.cat([features, embeddings[:, None].expand(3, 8, 8)], 2))
        expected = sum(map(F.cross_entropy, logits, golden.arrays["y"][step]))
        assert golden.update(step)["loss"] == pytest.approx(expected.item(), abs=1e-5)


def test_classmates_are_a_fresh_permutation_within_each_class():
    labels = torch.randint(345, (3000,))
    first, second = draws.classmates(labels), draws.classmates(labels)
    assert labels[first].equal(labels)
    assert first.sort().values.equal(torch.arange(3000))
    assert (first != second).float().mean() > 0.8


def test_fishrs_variances_are_those_of_the_items_gradients_in_a_deep_classifier():
    fishr = build("Fishr", nonlinear_classifier=True, mlp_width=32)
    batch = fishr.forward_domains([(torch.randn(n, 6), torch.randint(3, (n,))) for n in (5, 7)])
    weights = list(fishr.classifier.parameters())
    gradients = torch.stack(
        [
            torch.cat([g.flatten() for g in torch.autograd.grad(loss, weights, retain_graph=True)])
            for loss in batch.losses
        ]
    )
    expected = torch.stack([part.var(0, correction=0) for part in gradients.split([5, 7])])
    ours = gradient_variances(fishr.classifier, batch)
    torch.testing.assert_close(ours.sort().values, expected.sort().values)


def test_erm_plus_plus_predicts_with_the_mean_of_its_later_weights(monkeypatch):
    algorithm, seen = build("ERMPlusPlus", linear_steps=0, lr=0.1), []
    monkeypatch.setattr(algorithm, "FIRST_AVERAGED_STEP", 2)
    for _ in range(6):
        algorithm.update([(torch.randn(8, 6), torch.randint(3, (8,)))])
        seen.append(algorithm.classifier.weight.detach().clone())
    torch.testing.assert_close(algorithm.network_sma[1].weight, torch.stack(seen[2:]).mean(0))


def test_a_loaded_algorithm_goes_on_in_the_phase_that_it_had_reached():
    trained, loaded = (build("IRM", irm_penalty_anneal_iters=2) for _ in range(2))
    for _ in range(3):
        trained.update([(torch.randn(8, 6), torch.randint(3, (8,)))])
    loaded.load_state_dict(trained.state_dict())
    assert loaded.irm_weight() == 100


def test_mbdg_da_adds_the_cross_entropy_of_a_second_translation():
    algorithm = build("MBDG_DA", mbdg_gamma=0.01, mbdg_dual_step_size=0.5)
    x, y = torch.randn(8, 6), torch.randint(3, (8,))
    shifts = iter([1, 2])
    algorithm.use_translator(lambda images: images + next(shifts))
    plain, first, second = (algorithm.predict(x + shift).detach() for shift in (0, 1, 2))
    p, q = plain.softmax(1), first.softmax(1)
    distance = (p * (p / q).log()).sum(1).mean().item()
    loss = F.cross_entropy(plain, y).item() + distance + F.cross_entropy(second, y).item()
    expected = {"loss": loss, "dist_reg": distance, "dual_var": 1 + 0.5 * (distance - 0.01)}
    assert algorithm.update([(x, y)]) == pytest.approx(expected, abs=1e-6)


def test_the_dual_variable_stops_at_zero():
    algorithm = build("MBDG", mbdg_gamma=100, mbdg_dual_step_size=1)
    assert algorithm.update([(torch.randn(8, 6), torch.randint(3, (8,)))])["dual_var"] == 0


def test_the_divergence_survives_extreme_logits():
    logits = torch.tensor([[60.0, -60.0]], requires_grad=True)
    distance = divergence(logits, -logits)
    distance.backward()
    assert distance.item() == pytest.approx(120)
    assert logits.grad.isfinite().all()


def test_the_dual_variable_is_saved_and_the_translator_is_not():
    algorithm = build("MBDG")
    algorithm.use_translator(torch.nn.Linear(6, 6))
    assert set(algorithm.state_dict()) - set(build("ERM").state_dict()) == {"dual_var"}


def test_names_match_in_any_case_and_with_dashes():
    assert get_algorithm_class("mbdg") is MBDG
    assert get_algorithm_class("mbdg-reg").__name__ == "MBDG_Reg"
    with pytest.raises(NotImplementedError, match="did you mean 'MBDG'"):
        get_algorithm_class("MBDGG")
