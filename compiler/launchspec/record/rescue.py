"""Keep a recording that its spec did not take, since the workload may have run for hours."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator

from launchspec.base.problems import Report
from launchspec.base.rules import Rule


@contextlib.contextmanager
def rescuing(name: str, spec: str, warnings: Report) -> Iterator[None]:
    """If anything stops the block, write `spec`, the recording on its own, to a file that a warning names."""
    try:
        yield
    except BaseException:
        try:
            with tempfile.NamedTemporaryFile(prefix=f"{name}-", suffix=".yaml", delete=False) as rescue:
                rescue.write(spec.encode())
            where = f"are kept in {rescue.name}"
        except OSError:
            where = f"fit in no file, so here they are:\n{spec}"
        warnings.add(
            Rule.CANNOT_EDIT.problem(f"the specs are unchanged; this run's results {where}", warning=True)
        )
        raise
