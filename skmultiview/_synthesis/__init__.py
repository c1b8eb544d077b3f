"""From a density's draws to synthetic rows, and how those compare with real ones."""

from .conditions import Condition
from .encoding import Encoding
from .evaluation import FOLDS, closeness, realism
from .generator import Generator
from .identifiers import Identifier

__all__ = ["FOLDS", "Condition", "Encoding", "Generator", "Identifier", "closeness", "realism"]
