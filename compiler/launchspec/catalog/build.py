"""Build the catalog of a vLLM release or fork by probing a wheel, a source tree or an installation."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from launchspec.base.child_process import main_command, run_captured
from launchspec.base.files import locked, replace_file
from launchspec.base.problems import SpecError
from launchspec.base.rules import Rule
from launchspec.base.source import read_file
from launchspec.catalog.model import Catalog
from launchspec.catalog.probe.variables import UNLOADED, is_compiled
from launchspec.catalog.probe_packages import probe_packages
from launchspec.catalog.source.readers import read_source
from launchspec.catalog.store import read_history, release_order, write_history

INSTALLED = "installed"
_TIMEOUT_S = 600
_MAX_SOURCE_BYTES = 2**30
_MAX_COMPILED_BYTES = 2**33


def build_catalog(
    source: str, output: str, *, add: bool = False, release: str | None = None, python: str | None = None
) -> tuple[Catalog, list[str]]:
    """Probe a wheel, a source tree or "installed", and write its catalog. `add` keeps other releases.

    Also return the other releases that the file held, and has lost.
    """
    # Read first: the probe is slow, and a file that is not a catalog must not be overwritten.
    _releases_in(output, add)
    catalog = Catalog(**probe_release(source, python))
    catalog.release = release or catalog.release
    if add and not release_order(catalog.release):
        hint = "name it with --release, such as 0.25.0+fork"
        raise Rule.USAGE.error(f'the version "{catalog.release}" cannot be put in order', hint=hint)
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    # Read again, since another build may have added its release during the probe.
    with locked(Path(output).parent):
        others = [other for other in _releases_in(output, add) if other.release != catalog.release]
        replace_file(output, write_history([*others, catalog] if add else [catalog]))
    return catalog, [] if add else [other.release for other in others]


def _releases_in(output: str, add: bool) -> list[Catalog]:
    """Read the catalogs that a file already has. Without `add`, refuse to replace several."""
    exists = os.path.exists(output) and os.path.getsize(output) > 0
    others = list(read_history(read_file(output)).catalogs()) if exists else []
    if len(others) > 1 and not add:
        raise Rule.USAGE.error(f"{output} holds {len(others)} releases", hint="keep them with --add")
    return others


def probe_release(source: str, python: str | None = None, work_in: Path | None = None) -> dict[str, Any]:
    """Run that vLLM's code in a child process. Return its `release` and its sections.

    `python` has vLLM's requirements. Without it, a wheel or a source tree gets hollow ones.
    """
    is_hollow = python is None and source != INSTALLED
    python = python or sys.executable
    environment = {name: value for name, value in os.environ.items() if not name.startswith("VLLM_")}
    environment |= {"HF_HUB_OFFLINE": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    with tempfile.TemporaryDirectory(prefix="launchspec-catalog-", dir=work_in) as scratch:
        if source != INSTALLED:
            root = _import_root(Path(source), Path(scratch, "wheel"))
            paths = [root, probe_packages() if is_hollow else None, environment.get("PYTHONPATH")]
            # Plugins installed here belong to another vLLM.
            environment |= {
                "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path),
                "VLLM_PLUGINS": "",
                "VLLM_TARGET_DEVICE": "cpu",
            }
        output = Path(scratch, "facts.json")
        program = os.path.abspath(python) if os.sep in python else python
        command = main_command(
            program, Path(__file__).with_name("probe"), json.dumps([str(output), is_hollow])
        )
        try:
            run = run_captured(command, cwd=scratch, env=environment, timeout=_TIMEOUT_S)
        except OSError as error:
            raise Rule.BAD_CATALOG.error(f"cannot run {python}: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise Rule.BAD_CATALOG.error(f"vLLM did not build its parser within {_TIMEOUT_S} s") from None
        if run.returncode or not output.exists():
            raise _probe_error(python, run.stderr.strip() or f"exit status {run.returncode}")
        probed = dict(json.loads(output.read_bytes()))
        package = Path(probed.pop("package"))
        # A wheel's own version is the one that pip knows. The code of 0.6.2 calls itself 0.6.1.dev238.
        for metadata in Path(scratch, "wheel").glob("vllm-*.dist-info"):
            probed["release"] = metadata.stem.removeprefix("vllm-")
        return probed | read_source(package)


def _probe_error(python: str, log: str) -> SpecError:
    cause = log.splitlines()[-1]
    if "No module named 'vllm'" in cause:
        hint = "install it (pip install 'launchspec[vllm]'), or name its Python with --python"
        return Rule.BAD_CATALOG.error(f"vLLM is not installed for {python}", hint=hint)
    hint = "name a Python that has this vLLM's requirements with --python; it needs no GPU"
    return Rule.BAD_CATALOG.error(f"vLLM could not build its parser: {cause}", hint=hint)


def _import_root(source: Path, scratch: Path) -> Path:
    """Return a folder from which Python can import this vLLM. It may be `scratch`, which this creates."""
    if source.is_dir():
        source = source.resolve()
        if (source / "vllm" / "envs.py").is_file():
            return source
        if source.name == "vllm" and (source / "envs.py").is_file():
            # Its parent may be another Python's site-packages, which must stay off the path.
            scratch.mkdir()
            (scratch / "vllm").symlink_to(source)
            return scratch
        raise Rule.BAD_CATALOG.error(f"{source} is not a vLLM source tree: it has no vllm/envs.py")
    if not source.exists():
        raise Rule.BAD_CATALOG.error(
            f"{source} does not exist", hint=f'give a wheel, a source tree or the word "{INSTALLED}"'
        )
    _unpack_wheel(source, scratch)
    return scratch


def _unpack_wheel(source: Path, scratch: Path) -> None:
    try:
        with zipfile.ZipFile(source) as wheel:
            # The parser needs no compiled library. Only vLLM's own are unpacked, to find variables in them.
            members = [item for item in wheel.infolist() if item.filename.endswith((".py", "/METADATA"))]
            compiled = [item for item in wheel.infolist() if is_compiled(item.filename)]
            if not any(item.filename == "vllm/envs.py" for item in members):
                raise Rule.BAD_CATALOG.error(f"{source} is not a vLLM wheel: it has no vllm/envs.py")
            if sum(item.file_size for item in members) > _MAX_SOURCE_BYTES:
                raise Rule.PAST_LIMIT.error(f"{source} holds more than 1 GiB of Python source")
            if sum(item.file_size for item in compiled) > _MAX_COMPILED_BYTES:
                raise Rule.PAST_LIMIT.error(f"{source} holds more than 8 GiB of compiled code")
            wheel.extractall(scratch, members)
            for item in compiled:
                # Under another name, so that vLLM does not try to load it.
                os.rename(wheel.extract(item, scratch), scratch / f"{item.filename}{UNLOADED}")
    except (zipfile.BadZipFile, OSError) as error:
        hint = "unpack a source archive first, and give its folder"
        raise Rule.BAD_CATALOG.error(f"cannot read {source} as a wheel: {error}", hint=hint) from None
