"""Conditioning a tensor on some features' lying in sets."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._grid.subsets import Subset
from .leaves import Leaves
from .truncated import Truncated, hold


def truncate(member: Any, subsets: Mapping[int, Subset]) -> tuple[Any, float]:
    """Return a tensor on the split axes and given the sets, and the log of their probability."""
    tensor, allowed, n_features = member, {}, member.leaves.n_features
    if isinstance(member, Truncated):
        tensor, allowed, n_features = member.tree, dict(member.allowed), member.n_features
    factors, changes = tensor.leaves.factors(), {}
    for j, (sources, shares, inside) in subsets.items():
        factors[j] = factors[j][sources] * shares[:, None]
        allowed[j] = inside & allowed[j][sources] if j in allowed else inside
    if tensor.copulas:
        spread = np.split(tensor.is_spread, tensor.leaves.offsets[1:-1])
        for j, subset in subsets.items():
            spread[j] = spread[j][np.append(0, subset.sources + 1)]
        changes["is_spread"] = np.concatenate(spread)
    return hold(replace(tensor, leaves=Leaves.stack(factors), **changes), allowed, n_features)
