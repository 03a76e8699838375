"""The algorithms, one file per family. Importing a family registers it."""

# ruff: noqa: F401
import sys

from domainbed.algorithms.adversarial import CDANN, DANN, URM
from domainbed.algorithms.alignment import CORAL, MMD, CausIRL_CORAL, CausIRL_MMD
from domainbed.algorithms.base import ERM, Algorithm
from domainbed.algorithms.context import ARM, MTL
from domainbed.algorithms.contrastive import CAD, CondCAD
from domainbed.algorithms.disentangling import ADRMX, SagNet
from domainbed.algorithms.erm_plus_plus import ERMPlusPlus
from domainbed.algorithms.gradient_matching import IGA, ANDMask, Fishr, SANDMask
from domainbed.algorithms.invariance import IB_ERM, IB_IRM, IRM
from domainbed.algorithms.meta_learning import MLDG, Fish
from domainbed.algorithms.miro import MIRO
from domainbed.algorithms.model_based import MBDA, MBDG, MBDG_DA, MBDG_Reg, ModelBased
from domainbed.algorithms.registry import ALGORITHMS
from domainbed.algorithms.regularisers import RSC, SD, Mixup, SelfReg
from domainbed.algorithms.risks import EQRM, RDM, GroupDRO, VREx
from domainbed.algorithms.segmentation import DANN_UNet, MBDG_UNet, UNet
from domainbed.algorithms.transfer import TRM, Transfer
from domainbed.core import plugins


def algorithm_name(given: str) -> str:
    return plugins.proper_name(given, sys.modules[__name__], ALGORITHMS, "algorithm")


def get_algorithm_class(name: str) -> type[Algorithm]:
    """A listed name, or `package.module:Class`."""
    return plugins.find_class(algorithm_name(name), sys.modules[__name__], Algorithm, "algorithm")
