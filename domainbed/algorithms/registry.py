"""The list of algorithms, and what each promises about its step."""

import sys
from typing import TypeVar

from domainbed.core.catalog import ALGORITHM_ORDER

AlgorithmClass = TypeVar("AlgorithmClass", bound=type)

ALGORITHMS: list[str] = []
# Promises are kept by class, and not inherited: a subclass may do anything in its step.
_capturable: set[type] = set()
_distributable: set[type] = set()


def register(algorithm: AlgorithmClass) -> AlgorithmClass:
    """List the class, in DomainBed's order, and make it `domainbed.algorithms.NAME`."""
    setattr(sys.modules["domainbed.algorithms"], algorithm.__name__, algorithm)
    ALGORITHMS.append(algorithm.__name__)
    ALGORITHMS.sort(key=lambda name: (*ALGORITHM_ORDER, name).index(name))
    return algorithm


def capturable(algorithm: AlgorithmClass) -> AlgorithmClass:
    """Promise a step with no host sync, host randomness, changing number or fixed layout."""
    _capturable.add(algorithm)
    return algorithm


def distributable(algorithm: AlgorithmClass) -> AlgorithmClass:
    """Promise that several processes compute what one would on their joined batches."""
    _distributable.add(algorithm)
    return algorithm


def is_distributable(algorithm: type) -> bool:
    return algorithm in _distributable


def is_capturable(algorithm: type) -> bool:
    return algorithm in _capturable
