"""Chained queries over lists of records, under DomainBed's name."""

from domainbed.core.query import Q, make_selector_fn

__all__ = ["Q", "make_selector_fn"]
