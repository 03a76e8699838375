"""Intervals and tests for paired differences."""

import math
import statistics
from collections.abc import Sequence

from domainbed.reports.table import Difference


def with_interval(differences: Sequence[float]) -> Difference:
    """Their mean, and Student's 95% interval for it."""
    from scipy import stats  # it takes a second to import

    count, centre = len(differences), statistics.fmean(differences)
    if count == 1:
        return Difference(centre, count)
    standard_error = statistics.stdev(differences) / math.sqrt(count)
    margin = float(stats.t.ppf(0.975, count - 1)) * standard_error
    return Difference(centre, count, centre - margin, centre + margin)


def signed_rank_p_value(differences: Sequence[float]) -> float:
    """Of Wilcoxon's two-sided test, which a few failed cases cannot dominate."""
    from scipy import stats

    changed = [difference for difference in differences if difference]
    return float(stats.wilcoxon(changed).pvalue) if len(changed) > 1 else 1.0


def holm_corrected(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for having made all of these tests, in their own order."""
    corrected, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        corrected[index] = min(highest, 1.0)
    return corrected
