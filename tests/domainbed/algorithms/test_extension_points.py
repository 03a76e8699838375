"""What a subclass overrides is used or refused, for every classifier in the registry."""

import pytest
import torch
import torch.nn.functional as F

from benchmarks.inputs import switching_at
from domainbed import algorithms
from domainbed.algorithms import ModelBased, get_algorithm_class
from domainbed.algorithms.base import MINIMISED
from domainbed.algorithms.overrides import unread_names
from domainbed.core.errors import UserError
from domainbed.hparams_registry import default_hparams
from domainbed.hyperparameters import Hparam
from tests.helpers import CLASSIFIERS

WITH_SEVERAL_LOSSES = {"URM", "ANDMask", "SANDMask", "MLDG", "Fish", "SagNet", "ADRMX"}
WITH_KERNELS = ["MMD", "CausIRL_MMD", "RDM"]


def subclass(name, **members):
    return type("Mine", (get_algorithm_class(name),), members | {"__module__": __name__})


def trained(name, unlabeled=None, **members):
    """The subclass after four steps on synthetic vectors, and what it recorded."""
    torch.manual_seed(0)
    hparams = default_hparams(name, "Debug28") | {"mlp_width": 8} | switching_at(1, name)
    shape = (1, 4, 4) if name == "ARM" else (6,)
    algorithm = subclass(name, **members)(shape, 3, 2, hparams | {"backbone": "mlp"})
    if isinstance(algorithm, ModelBased):
        algorithm.use_translator(lambda x: x + 1)
    minibatches = [(torch.randn(12, *shape), torch.arange(12) % 3) for _ in range(2)]
    return algorithm, [algorithm.update(minibatches, unlabeled) for _ in range(4)]


def weights(name, **members):
    return torch.nn.utils.parameters_to_vector(trained(name, **members)[0].parameters())


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_an_objective_is_minimised_or_refused(name):
    def objective(self, minibatches):
        terms = super(type(self), self).objective(minibatches)
        extra = sum(weights.sum() for weights in self.classifier.parameters())
        minimised = "loss" if "loss" in terms else MINIMISED
        return terms | {minimised: terms[minimised] + 100 * extra}

    if name in WITH_SEVERAL_LOSSES:
        with pytest.raises(UserError, match=f"overrides objective, which {name}'s step does not"):
            trained(name, objective=objective)
    else:
        assert not weights(name, objective=objective).equal(weights(name))


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_hparams_add_to_the_parents(name):
    own = {"mine": Hparam(1), "batch_size": Hparam(5), "lr_g": Hparam(0.5)}
    for small_images in (False, True):
        expected = get_algorithm_class(name).declare_hparams("PACS", small_images) | own
        declared = subclass(name, HPARAMS=own).declare_hparams("PACS", small_images)
        assert {key: hparam.default for key, hparam in declared.items()} == {
            key: hparam.default for key, hparam in expected.items()
        }


def test_the_later_of_two_parents_keeps_what_it_changed():
    changed = subclass("IRM", HPARAMS={"irm_lambda": Hparam(3.0)})
    both = type("Both", (subclass("IRM"), changed), {})
    assert both.HPARAMS["irm_lambda"].default == 3


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_method_that_the_step_does_not_use_is_refused(name):
    for method in unread_names(get_algorithm_class(name)):
        with pytest.raises(UserError, match=f"Mine overrides {method},"):
            trained(name, **{method: lambda self: None})


@pytest.mark.parametrize(
    ("name", "method"),
    [(name, "mmd") for name in ("CORAL", "CausIRL_CORAL", *WITH_KERNELS)]
    + [(name, method) for name in WITH_KERNELS for method in ("gaussian_kernel", "my_cdist")]
    + [(name, "_irm_penalty") for name in ("IRM", "IB_IRM")],
)
def test_domainbeds_methods_can_be_called_and_overridden(name, method):
    def scaled_by(factor):
        def override(self, x, y):
            return factor * getattr(super(type(self), self), method)(x, y)

        return trained(name, **{method: override})[1]

    for same, changed, plain in zip(scaled_by(1), scaled_by(0.5), trained(name)[1], strict=True):
        assert same == pytest.approx(plain, abs=2e-3)
        assert changed != same or not plain.get("penalty", 1)


def test_an_attribute_that_only_domainbed_reads_is_refused_when_set_and_explained_when_read():
    def with_own_optimizer(self, *arguments):
        algorithms.DANN.__init__(self, *arguments)
        self.gen_opt = torch.optim.SGD(self.featurizer.parameters())

    with pytest.raises(UserError, match="overrides gen_opt"):
        trained("DANN", __init__=with_own_optimizer)
    with pytest.raises(UserError, match="DANN has no gen_opt here"):
        trained("DANN", update=lambda self, *batches: self.gen_opt.step())
    assert not hasattr(trained("DANN")[0], "gen_opt")


def test_a_subclass_may_use_such_names_for_itself():
    def objective(self, minibatches):
        return {"loss": self.risk(*minibatches[0])}

    def risk(self, x, y):
        return F.cross_entropy(self.predict(x), y)

    assert list(trained("EQRM", objective=objective, risk=risk)[1][0]) == ["loss"]


def test_an_objective_that_cannot_take_unlabelled_images_is_refused_when_there_are_some():
    def objective(self, minibatches):
        return algorithms.CORAL.objective(self, minibatches)

    with pytest.raises(UserError, match="to adapt, Mine needs"):
        trained("CORAL", [torch.randn(4, 6)], objective=objective)
