"""Generates, normalizes, deduplicates and looks up column names."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from unicodedata import normalize


def normalize_name(name: str) -> str:
    """Normalize the Unicode form, letter case, underscores and spaces of `name`."""
    return " ".join(normalize("NFC", name).casefold().replace("_", " ").split())


def generate_column_names(count: int) -> list[str]:
    """Return the names column1, column2, ... for `count` unnamed columns."""
    return [f"column{j + 1}" for j in range(count)]


def format_names(names: Sequence[str]) -> str:
    """Join names for a message."""
    if len(names) > 4 and list(names) == generate_column_names(len(names)):
        return f"{names[0]} to {names[-1]}"
    return ", ".join(names)


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Make each name printable on one line, and append _2, _3, ... to duplicates."""
    printable = [" ".join("".join(c if c.isprintable() else " " for c in name).split()) for name in names]
    reserved = set(printable)
    copies: Counter[str] = Counter()
    result = []
    for stem in printable:
        copies[stem] += 1
        name = stem
        if copies[stem] > 1:
            while (name := f"{stem}_{copies[stem]}") in reserved:
                copies[stem] += 1
            reserved.add(name)
        result.append(name)
    return result


def find_columns(requested: Sequence[str], names: Sequence[str]) -> list[int]:
    """Return the distinct indexes in `names` of the `requested` names.

    An exact match comes first. Otherwise letter case, spaces and underscores are ignored, provided that only
    one column matches.
    """
    exact = {name: j for j, name in enumerate(names)}
    normalized = defaultdict(list)
    for j, name in enumerate(names):
        normalized[normalize_name(name)].append(j)
    columns = []
    for name in requested:
        matches = [exact[name]] if name in exact else normalized[normalize_name(name)]
        if not matches:
            raise ValueError(f"there is no column {name!r}. The columns are: {format_names(names)}.")
        if len(matches) > 1:
            candidates = " and ".join(repr(names[j]) for j in matches)
            raise ValueError(f"the name {name!r} matches the columns {candidates}. Use the exact name.")
        columns += matches
    return list(dict.fromkeys(columns))
