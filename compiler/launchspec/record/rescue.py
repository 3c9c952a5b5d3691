"""Save a recording that could not be written to its spec, since the workload may have run for hours."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator

from launchspec.base.problems import Report
from launchspec.base.rules import Rule


@contextlib.contextmanager
def rescuing(name: str, spec: str, warnings: Report) -> Iterator[None]:
    """If the block raises, write the recording `spec` to a temporary file, and name that in a warning."""
    try:
        yield
    except BaseException:
        try:
            with tempfile.NamedTemporaryFile(prefix=f"{name}-", suffix=".yaml", delete=False) as rescue:
                rescue.write(spec.encode())
            where = f"are kept in {rescue.name}"
        except OSError:
            where = f"could not be saved, so here they are:\n{spec}"
        warnings.add(
            Rule.CANNOT_EDIT.problem(f"the specs are unchanged; this run's results {where}", warning=True)
        )
        raise
