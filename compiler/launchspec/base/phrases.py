"""Counts, shortened lists and columns, as messages show them."""

from collections.abc import Iterator, Sequence


def count(number: int, noun: str) -> str:
    """The number with its noun, as in "1 file" and "2 launches"."""
    return f"{number} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


def first_few(texts: Sequence[str], limit: int, separator: str = ", ") -> str:
    """The first `limit` texts, and how many more there are."""
    return separator.join(texts[:limit]) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")


def in_columns(rows: Sequence[Sequence[str]], left: int) -> Iterator[str]:
    """A line for each row, with the first `left` columns aligned left and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "   ".join(
            cell.ljust(widths[at]) if at < left else cell.rjust(widths[at]) for at, cell in enumerate(row)
        )
