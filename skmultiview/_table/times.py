"""Dates and durations as days, and back onto the step that their column keeps."""

import datetime as dt
import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from .._utils.typing import Array
from .cells import objects

_SECOND = 10**9  # Steps are Python's integers of nanoseconds, which cannot overflow.
_HOUR = 3600 * _SECOND
_DAY = 24 * _HOUR
_WEEK = 7 * _DAY
#: The days that Python's dates (years 1 to 9999) and nanosecond clocks can hold, in any zone.
_DATE_LIMITS = (-719_161, 2_932_895)
_NANOSECOND_LIMITS = (-106_750, 106_750)
_DURATION_LIMITS = (-106_000_000, 106_000_000)
_UNITS = {"w": "weeks", "d": "days", "h": "hours", "min": "minutes", "s": "seconds"}
_AMOUNT = r"(\d+(?:\.\d*)?)\s*(w(?:eeks?)?|d(?:ays?)?|h(?:ours?)?|min(?:utes?)?|s(?:econds?)?)\s*"


class Lattice(NamedTuple):
    """The integers ``phase + step * i``."""

    step: int
    phase: int

    @classmethod
    def of(cls, ticks: Array, period: int, tick: int = 1) -> "Lattice":
        """Return the coarsest lattice that holds ``ticks * tick`` and repeats every period."""
        phases = ticks % (period // tick)
        step = math.gcd(int(np.gcd.reduce(phases - phases[0])) * tick, period)
        return cls(step, int(phases[0]) * tick % step)

    def merged(self, other: "Lattice") -> "Lattice":
        step = math.gcd(self.step, other.step, self.phase - other.phase)
        return Lattice(step, self.phase % step)

    def nearest(self, ticks: Array, tick: int = 1) -> Array:
        step, phase = self.step // tick, self.phase // tick
        return ticks + step // 2 - (ticks % step - phase + step // 2) % step


@dataclass(frozen=True, eq=False)
class TimeStep:
    """What all of a column's times have in common, such as whole seconds or local midnight."""

    utc: Lattice
    local: Lattice  #: On the zone's wall clock.
    zone: dt.tzinfo | None
    #: The months, if all are a month's first day (key 0) or last day (key 1).
    months: dict[int, Lattice]
    #: Times at either end of the dtype's range, which stand for "no start" and "no end".
    sentinels: dict[int, Any]

    @classmethod
    def of(cls, cells: Array, zone: dt.tzinfo | None) -> "TimeStep":
        """Describe one or more times, none of which is missing."""
        days, (low, high) = to_days(cells), _limits(cells.dtype)
        ends = {-1: days < low + 1, 1: days > high - 1}
        sentinels = {
            side: cells[(side * days).argmax()] for side, found in ends.items() if found.any()
        }
        ordinary = ~(ends[-1] | ends[1])
        ticks, tick = _ticks(cells[ordinary] if ordinary.any() else cells)
        utc = local = Lattice.of(ticks, _WEEK, tick)
        if zone and utc.step >= 60 * _SECOND:
            offsets = utc_offsets(ticks, tick, zone)
            # Where the clocks jump over midnight, the day starts at another hour.
            steady = offsets == utc_offsets(ticks - 1, tick, zone)
            ticks = (ticks + offsets)[steady if steady.any() else slice(None)]
            local = Lattice.of(ticks, _WEEK, tick)
        months = {}
        for shift in (0, 1) if local.step >= _DAY else ():
            dates = (ticks // (_DAY // tick) + shift).astype("M8[D]")
            if (dates == (starts := dates.astype("M8[M]"))).all():
                months[shift] = Lattice.of(starts.astype(np.int64), 12)
        return cls(utc, local, zone, months, sentinels)

    def merged(self, other: "TimeStep") -> "TimeStep":
        shifts = self.months.keys() & other.months.keys()
        return TimeStep(
            self.utc.merged(other.utc),
            self.local.merged(other.local),
            self.zone,
            {shift: self.months[shift].merged(other.months[shift]) for shift in shifts},
            other.sentinels | self.sentinels,
        )

    def within_a_day(self) -> tuple[float, float]:
        """Return the first and the last time of day that are on the step, in days."""
        step, phase = self.utc
        return phase / _DAY, max(phase, _DAY - step + phase) / _DAY

    def nearest(self, days: Array, storage: np.dtype[Any]) -> Array:
        """Return the nearest times that are on the step, and that the dtype can hold."""
        # Steps of an hour or less are the same in UTC, where no hour is skipped or repeated.
        zone = self.zone if self.local.step >= max(self.utc.step, 2 * _HOUR) else None
        lattice = self.local if zone else self.utc
        months = self.months if lattice.step >= _DAY and lattice == self.local else {}
        unit, tick = ("ns", 1) if lattice.step % 1000 or lattice.phase % 1000 else ("us", 1000)
        clock = np.dtype(f"{storage.kind}8[{unit}]")
        low, high = _limits(clock if unit == "ns" else storage)
        margin = 184 if months else lattice.step / _DAY / 2
        whole, fraction = np.divmod(np.clip(days, low + margin, high - margin), 1)
        per_day = _DAY // tick
        ticks = whole.astype(np.int64) * per_day + np.rint(fraction * per_day).astype(np.int64)

        offsets = utc_offsets(ticks, tick, zone) if zone else 0
        ticks = lattice.nearest(ticks + offsets, tick)
        for shift, month_lattice in months.items():
            dates, time_of_day = np.divmod(ticks, per_day)
            ticks = (_nearest_month(dates + shift, month_lattice) - shift) * per_day + time_of_day
        if zone:
            offsets = utc_offsets(ticks - offsets, tick, zone)
            # The two differ for a time that the clocks skip, which then moves forward.
            ticks = ticks - np.minimum(offsets, utc_offsets(ticks - offsets, tick, zone))

        cells = ticks.astype(clock).astype(storage)
        for side, sentinel in self.sentinels.items():
            day = to_days(np.array([sentinel]))[0]
            if low - 3 < day < high + 3:
                cells[side * (days - day) > -1e-6] = sentinel
        return cells


def to_days(cells: Array) -> Array:
    """Return times as days, since 1970 for dates. The result does not depend on the unit."""
    ticks, tick = _ticks(cells)
    whole, rest = np.divmod(np.abs(ticks), _DAY // tick)
    return np.where(np.isnat(cells), np.nan, np.copysign(whole + rest / (_DAY // tick), ticks))


def from_objects(cells: Array, storage: np.dtype[Any]) -> Array:
    """Return Python's dates or durations as NumPy's, in UTC. A time of day is a duration."""
    cells = objects([_since_midnight(c) if isinstance(c, dt.time) else c for c in cells])
    offsets = [cell.utcoffset() if isinstance(cell, dt.datetime) else None for cell in cells]
    if all(offset is None for offset in offsets):
        return np.array(list(cells), storage)
    pairs = list(zip(cells, offsets, strict=True))
    naive = [cell if offset is None else cell.replace(tzinfo=None) for cell, offset in pairs]
    return np.array(naive, storage) - np.array([o or dt.timedelta() for o in offsets], "m8[us]")


def parse_time(text: str, kind: str, zone: dt.tzinfo | None) -> Any:
    """Read an ISO date, which is in the column's zone unless it names one, or else a duration."""
    text = text.strip()
    if kind == "durations" and re.fullmatch(f"-?(?:{_AMOUNT})+", text, re.IGNORECASE):
        amounts = re.findall(_AMOUNT, text.lower())
        parts = [
            dt.timedelta(**{_UNITS[u[:3] if u[0] == "m" else u[0]]: float(n)}) for n, u in amounts
        ]
        return sum(parts, dt.timedelta()) * (-1 if text[0] == "-" else 1)
    try:
        if kind == "durations":
            return dt.time.fromisoformat(text)
        is_period = re.fullmatch(r"\d{4}(-\d\d)?", text)
        date = dt.datetime.fromisoformat(f"{text}-01-01"[:10] if is_period else text)
    except ValueError:
        forms = "'2h 30min' or '14:30'" if kind == "durations" else "'2024-03-31 14:30'"
        raise ValueError(f"{text!r} is not in the form of {kind}, such as {forms}.") from None
    return date if date.tzinfo else date.replace(tzinfo=zone)


def parse_zone(name: str | None) -> dt.tzinfo | None:
    """Return the zone that Arrow or polars calls "Europe/Oslo" or "+01:00"."""
    if not name:
        return None
    return dt.datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)


def _since_midnight(time: dt.time) -> dt.timedelta:
    return dt.datetime.combine(dt.date.min, time, tzinfo=None) - dt.datetime.min


def _ticks(cells: Array) -> tuple[Array, int]:
    """Return times as integers, and the nanoseconds that one of those stands for."""
    unit = np.datetime_data(cells.dtype)[0]
    unit = "D" if unit in ("Y", "M", "W", "generic") else unit
    ticks = cells.astype(f"{cells.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    return ticks, int(np.ones((), f"m8[{unit}]").astype("m8[ns]").astype(np.int64))


def _limits(storage: np.dtype[Any]) -> tuple[int, int]:
    if np.datetime_data(storage)[0] == "ns":
        return _NANOSECOND_LIMITS
    return _DATE_LIMITS if storage.kind == "M" else _DURATION_LIMITS


def utc_offsets(ticks: Array, tick: int, zone: dt.tzinfo) -> Array:
    """Return the ticks by which a zone's clocks are ahead of UTC at each instant."""
    epoch = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)

    def look_up(seconds: Array) -> Array:
        distinct, inverse = np.unique(seconds, return_inverse=True)
        safe = np.clip(distinct, *np.multiply(_DATE_LIMITS, 86_400)).tolist()
        found = [(epoch + dt.timedelta(seconds=s)).astimezone(zone).utcoffset() for s in safe]
        return np.array(found, "m8[s]").astype(np.int64)[inverse]

    # Python is asked once a day, and once an instant only on the days when the clocks change.
    seconds = ticks // (_SECOND // tick)
    midnights = seconds - seconds % 86_400
    offsets = look_up(midnights)
    changing = offsets != look_up(midnights + 86_400)
    offsets[changing] = look_up(seconds[changing])
    return offsets * (_SECOND // tick)


def _nearest_month(dates: Array, months: Lattice) -> Array:
    """Return the day on which the nearest of some months starts."""
    month = dates.astype("M8[D]").astype("M8[M]").astype(np.int64)
    earlier = month - (month - months.phase) % months.step
    before, after = (
        start.astype("M8[M]").astype("M8[D]").astype(np.int64)
        for start in (earlier, earlier + months.step)
    )
    return np.where(dates - before <= after - dates, before, after)
