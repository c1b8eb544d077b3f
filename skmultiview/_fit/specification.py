"""What to fit: an estimator's parameters, resolved against a table."""

from dataclasses import dataclass

from .._utils.typing import Array


@dataclass(frozen=True, eq=False)
class Specification:
    """None leaves a setting to the search."""

    decomposition: str
    solver: str
    ranks: Array | None  #: For each feature.
    bins: Array
    adaptive: bool
    bounds: list[tuple[float, float]]
    smoothing: float | None
    max_iter: int
    tol: float
    n_init: int

    @property
    def initial_smoothing(self) -> float:
        return 1.0 if self.smoothing is None else self.smoothing

    @property
    def averages(self) -> bool:
        """Whether the model may be a mean of several fits."""
        return self.ranks is None and self.decomposition != "tucker" and self.solver != "tensorly"
