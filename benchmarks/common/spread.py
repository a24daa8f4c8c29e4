"""Saying how far a median of noisy measurements can be trusted."""

import math
import statistics


def median_interval(values: list[float]) -> tuple[float, float]:
    """Holds the true median 19 times in 20, by the sign test. With under 6 values, less often."""
    count, outside = len(values), 0
    while sum(math.comb(count, below) for below in range(outside + 2)) <= 0.025 * 2**count:
        outside += 1
    return sorted(values)[outside], sorted(values)[-1 - outside]


def describe_shares(values: list[float]) -> str:
    if not all(map(math.isfinite, values)):
        raise SystemExit(f"a measurement is not finite: {values}")
    low, high = median_interval(values)
    return (
        f"{statistics.median(values):.1%} (95% interval {low:.1%} to {high:.1%}; "
        f"{len(values)} turns from {min(values):.0%} to {max(values):.0%})"
    )
