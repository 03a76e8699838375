"""Seeds derived from names and numbers, as DomainBed derives them."""

import hashlib


def seed_hash(*parts: object) -> int:
    """Pass plain Python values: a numpy integer prints, and so hashes, differently."""
    digest = hashlib.md5(str(parts).encode(), usedforsecurity=False).digest()
    return int.from_bytes(digest) % 2**31
