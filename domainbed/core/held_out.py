"""Held-out domains, from indices or names."""

import re
from collections.abc import Sequence

from domainbed.core.errors import UserError
from domainbed.core.names import find_name


def resolve_test_envs(given: Sequence[str], domains: Sequence[tuple[str, ...]]) -> list[int]:
    """Indices, from indices or names. `domains` holds each domain's names."""
    envs = list(dict.fromkeys(_resolve_env(text, domains) for text in given))
    if len(envs) == len(domains):
        raise UserError("--test_envs holds out every domain, which leaves none to train on")
    return envs


def _resolve_env(given: str, domains: Sequence[tuple[str, ...]]) -> int:
    env_by_name = {name: env for env, names in enumerate(domains) for name in names}
    readings = set()
    if (name := find_name(given.removesuffix("/"), env_by_name)) is not None:
        readings.add(env_by_name[name])
    if (index := re.fullmatch(r"#?(\d+)", given)) and int(index[1]) < len(domains):
        readings.add(int(index[1]))
    if len(readings) > 1:
        raise UserError(
            f"--test_envs {given} is both a domain's name and another's index; "
            f"write '{given}/' for the name or '#{given}' for the index"
        )
    if not readings:
        listing = ", ".join(f"{env} = {' or '.join(names)}" for env, names in enumerate(domains))
        raise UserError(f"there is no domain {given!r} to hold out; the domains are {listing}")
    return readings.pop()
