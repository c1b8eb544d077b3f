import numpy as np
import pytest
from helpers import curved
from hypothesis import HealthCheck, settings

from skmultiview import LowRankHistogramDensity

# Kernels compile inside the first example, so there can be no deadline.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session", params=["auto", "cp", "tucker", "tree"])
def decomposition(request):
    return request.param


@pytest.fixture(scope="session")
def curve():
    return curved(np.random.default_rng(1), 1500)


@pytest.fixture(scope="session")
def curve_model(curve, decomposition):
    model = LowRankHistogramDensity(n_bins=24, decomposition=decomposition).fit(curve)
    assert any(m.copulas for m in model._model.mixture.members) == (decomposition == "auto")
    return model
