"""Refusing a subclass that overrides something which its parent's step never reads.

Such a run would otherwise end well, with the parent's result under the subclass's name.
"""

import dis
import inspect
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import chain
from types import CodeType

from torch import nn

from domainbed.core.bytecode import with_nested
from domainbed.core.errors import UserError
from domainbed.core.plugins import is_outside

_STEPS = {"update", "train_step"}
_KERNEL = "gaussian_kernel my_cdist"
# By built-in class: our extension points that it cannot offer, and DomainBed's names that it lacks.
_UNREAD = {
    "ADRMX": "objective make_classifier opt disc_opt mix_num scl_int scl_final",
    "Aligning": "kernel_type",
    "ANDMask": "objective mask_grads tau",
    "ARM": "support_size",
    "CAD": "bn_loss temperature base_temperature is_conditional is_flipped is_normalized",
    "CausIRL_CORAL": _KERNEL,
    "CORAL": _KERNEL,
    "DANN": "gen_opt disc_opt conditional class_balance",
    "EQRM": "risk dist",
    "ERMPlusPlus": "update_sma set_lr sma_start_iter",
    "Fish": "objective make_classifier fish create_clone",
    "Fishr": "compute_fishr_penalty ema_per_domain _init_optimizer _get_grads "
    "_get_grads_var_per_domain _compute_distance_grads_var",
    "MLDG": "objective num_meta_test",
    "MTL": "update_embeddings_ ema",
    "RSC": "drop_f drop_b",
    "SagNet": "objective make_classifier forward_c forward_s randomize weight_adv "
    "optimizer_f optimizer_c optimizer_s",
    "SANDMask": "k",
    "SD": "sd_reg",
    "SelfReg": "MSEloss",
    "Transfer": "loss_gap update_second adv_opt d_steps_per_g",
    "TRM": "neum clist olist optimizer_f optimizer_c",
    "URM": "objective return_feats discriminator_opt _compute_loss _update_discriminator "
    "_generate_noise _generate_soft_labels _init_discriminator _setup_adversarial_net "
    "_modify_generator_output",
}


@cache
def unread_names(algorithm: type) -> dict[str, str]:
    """Each name that a built-in ancestor never reads, with that ancestor's name."""
    built_in = [base.__name__ for base in algorithm.__mro__ if not is_outside(base)]
    return {name: built_in[0] for base in built_in for name in _UNREAD.get(base, "").split()}


def is_overridden(algorithm: type, name: str) -> bool:
    """Whether the class takes this attribute from outside the package."""
    owner = next((base for base in algorithm.__mro__ if name in vars(base)), None)
    return owner is not None and is_outside(owner)


def refuse_unread_overrides(algorithm: object) -> None:
    kind: type = type(algorithm)
    own_names = vars(algorithm).keys() | vars(algorithm)["_modules"].keys()
    for name, parent in unread_names(kind).items():
        if (name in own_names or is_overridden(kind, name)) and not _takes_care_of(kind, name):
            raise UserError(
                f"{kind.__name__} overrides {name}, which {parent}'s step does not use; "
                "override train_step or update instead"
            )


def reads_hparam(algorithm: type, name: str) -> bool:
    """Whether the class's code from outside the package has this name in it, as text."""
    return any(
        instruction.opname == "LOAD_CONST" and instruction.argval == name
        for _, instruction in _outside_code(algorithm)
    )


@cache
def _takes_care_of(algorithm: type, name: str) -> bool:
    """The subclass's own code reads the name, or has a whole step of its own."""
    reads: dict[str, set[str]] = defaultdict(set)
    for method, instruction in _outside_code(algorithm):
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
            reads[method].add(instruction.argval)
    if "train_step" in reads and not reads["train_step"] & _STEPS:
        return True
    return any(name in read for method, read in reads.items() if method != name)


def _outside_code(algorithm: type) -> Iterator[tuple[str, dis.Instruction]]:
    """By method. It is bytecode, because a class made in a notebook has no source to read."""
    for base in algorithm.__mro__:
        if is_outside(base) and base not in nn.Module.__mro__:
            for method, value in vars(base).items():
                if code := getattr(inspect.unwrap(value), "__code__", None):
                    yield from ((method, instruction) for instruction in _instructions(code))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    return chain.from_iterable(map(dis.get_instructions, with_nested(code)))


class _LacksNameError(UserError, AttributeError):
    pass


def lacks_name(parent: str, name: str) -> AttributeError:
    """For code written for DomainBed that reads a name which our class does not have."""
    return _LacksNameError(f"{parent} has no {name} here; see docs/domainbed.md for what to change")
