"""What differs between frame libraries: one module each, imported when its frames turn up."""

from collections.abc import Hashable
from importlib import import_module
from typing import Any, Protocol, cast

from ..._utils.typing import Array, Table
from ..cells import Dtype, RawColumn


class FrameLibrary(Protocol):
    """The functions of each module."""

    def read(self, series: Any) -> RawColumn:
        """Return a series' cells, with times in UTC."""

    def build(self, cells: Array, dtype: Dtype) -> Any:
        """Return a series, in which None, NaN and NaT are the dtype's own missing value."""

    def splice(self, series: Any, more: Any, order: Array) -> Any:
        """Join two series, and take their cells in a given order."""

    def assemble(self, names: list[Hashable], columns: list[Any]) -> Table:
        """Return a frame of the series."""

    def substitute(self, frame: Table, columns: dict[int, Any]) -> Table:
        """Return a copy of a frame, with other series at some positions."""


def frame_library(name: str) -> FrameLibrary:
    return cast(FrameLibrary, import_module(f"{__name__}.{name}"))


def text_name(name: Hashable) -> str:
    return name if isinstance(name, str) else f"column_{name}"
