"""Format counts, shortened lists and columns for messages."""

from collections.abc import Iterator, Sequence


def count(number: int, noun: str) -> str:
    """Format a number with its noun, as in "1 file" and "2 launches"."""
    return f"{number} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


def first_few(texts: Sequence[str], limit: int, separator: str = ", ") -> str:
    """Join the first `limit` texts, and say how many more there are."""
    return separator.join(texts[:limit]) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")


def in_columns(rows: Sequence[Sequence[str]], left: int) -> Iterator[str]:
    """Yield a line for each row, with the first `left` columns aligned left and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "   ".join(
            cell.ljust(widths[index]) if index < left else cell.rjust(widths[index])
            for index, cell in enumerate(row)
        )
