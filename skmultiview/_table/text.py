"""Text that is no category, and labels that are misspelt."""

import difflib
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import islice

#: No number or date is longer. Looking no further keeps the time linear in a label's length.
_MAX_LENGTH = 64
#: A few whole amounts of one unit, such as "36 months" and "60 months", can well be labels.
_MAX_WHOLE_AMOUNTS = 10

_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|JPY|CHF|CNY|INR|CAD|AUD)"
_AMOUNT = r"[.,]?\d(?:[\d.,'\s]*\d)?\.?(?:[eE][-+]?\d+)?"
_UNIT = r"[kcmµn]?m[23²³]?|[kmµ]?g|lbs?|oz|ft|in|mi|m?l|[mµn]?s|min|h|km/h|mph|°[CF]?|[kKMGT]B"
_NUMBER_OR_DATE = re.compile(
    rf"[-+(]?(?:{_CURRENCY}\s?-?)?{_AMOUNT}\s?(?:%|{_CURRENCY}|{_UNIT})?\)?"
    rf"|{_CURRENCY}\s?{_AMOUNT}\s?[kKMB]"
    r"|(?:\d\d?|\d{4})[-/]\d\d?[-/]\d{1,4}(?:[T ][\d:.+Z-]+)?"
)
_QUANTITY = re.compile(rf"[-+]?(?P<amount>{_AMOUNT})\s?(?P<unit>(?:[^\W\d_]|[/°]){{1,12}}\.?)")


def refuse_numbers_as_text(name: Hashable, labels: Iterable[Hashable]) -> None:
    texts = [label for label in islice(labels, 10_000) if isinstance(label, str)]
    short = [text for text in texts if len(text) <= _MAX_LENGTH]
    suspects = [text for text in short if _NUMBER_OR_DATE.fullmatch(text.strip())]
    quantities = [match for text in short if (match := _QUANTITY.fullmatch(text.strip()))]
    for unit, count in Counter(match["unit"] for match in quantities).most_common(1):
        alike = [match for match in quantities if match["unit"] == unit]
        if count > _MAX_WHOLE_AMOUNTS or not all(match["amount"].isdigit() for match in alike):
            suspects = list(dict.fromkeys([*suspects, *(match.string for match in alike)]))
    if 2 * len(suspects) >= len(texts) and not all(map(str.isdigit, texts)):
        example = max(suspects, key=lambda text: not text.isdigit())
        raise ValueError(
            f"Column {name!r} holds numbers or dates as text, such as {example!r}. "
            "Convert it, or name it in categorical_features if these are labels."
        )


def is_unsplit(name: Hashable, labels: Iterable[Hashable]) -> bool:
    """Say whether a header and all its cells hold the same separator."""
    separators = [mark for mark in ",;\t|" if mark in str(name)]
    return any(all(mark in str(label) for label in labels) for mark in separators)


def nearest_labels(label: Hashable, labels: Iterable[Hashable]) -> list[Hashable]:
    """Return the three labels that are spelt most like one, whatever their case."""

    def spelling(cell: Hashable) -> str:
        return str(cell)[:_MAX_LENGTH].strip().casefold()

    spelt: dict[str, list[Hashable]] = {}
    for known in labels:
        spelt.setdefault(spelling(known), []).append(known)
    closest = difflib.get_close_matches(spelling(label), spelt, n=3, cutoff=0)
    return [known for text in closest for known in spelt[text]][:3]


def abridged(label: Hashable) -> str:
    text = repr(label)
    return text if len(text) <= _MAX_LENGTH else f"{text[:_MAX_LENGTH]}..."
