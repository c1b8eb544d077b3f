"""Conditioning a tensor on some features' lying in sets."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._grid import Positions
from .._grid.subsets import Subset
from .._utils.typing import Array
from .leaves import Leaves, normalized
from .truncated import Truncated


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


def hold(tensor: Any, allowed: Mapping[int, Array], n_features: int) -> tuple[Any, float]:
    """Hold features to cells, keep the first few, and also return the log of the cells' mass.

    The tensor is None if they have none.
    """
    coupled = {j for copula in tensor.copulas for j in copula.features.tolist()}
    factors, masses = tensor.leaves.factors(), {}
    for j, inside in allowed.items():
        if not factors[j][inside].any():
            return None, -np.inf
        if j not in coupled:
            masses[j] = factors[j][inside].sum(axis=0, dtype=float)
            factors[j] = normalized(factors[j] * inside[:, None], axis=0)
    if masses:
        tensor = replace(tensor, leaves=Leaves.stack(factors)).reweighted(masses)
    held = {j: inside for j, inside in allowed.items() if j in coupled}
    whole = Truncated(tensor, held, len(factors)) if held else tensor
    log_mass = float(whole.log_prob(nothing := Positions.unknown(len(factors)))[0])
    if log_mass == -np.inf:
        return None, log_mass
    kept = [j for j in range(len(factors)) if j < n_features or j in held]
    if len(kept) < len(factors):  # What is no longer coupled can be summed out.
        held = {kept.index(j): inside for j, inside in held.items()}
        return hold(tensor.restrict(nothing, kept), held, n_features)[0], log_mass
    tensor = tensor.scaled(-log_mass)
    return Truncated(tensor, held, n_features) if held else tensor, log_mass
