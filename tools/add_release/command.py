"""Add a vLLM release to the built-in catalog, and report what it changes for launchspec.

Exit 1 if the release was added but something needs mending, and 2 if nothing was changed.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from add_release import catalog_files, review
from add_release.compile_keys import probe_compile_keys
from add_release.review import Remark
from launchspec.base.files import replace_files
from launchspec.base.problems import SpecError
from launchspec.base.rules import Rule
from launchspec.catalog import compile_keys
from launchspec.catalog.build import probe_release
from launchspec.catalog.fetch import download_release
from launchspec.catalog.model import Catalog
from launchspec.catalog.source.package import Package
from launchspec.catalog.source.readers import read_source
from launchspec.catalog.store import built_in, release_name, release_order
from launchspec.preflight.outcome import NoVerdictError
from launchspec.preflight.releases import OLDEST_RELEASE


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="add_release", description=__doc__)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("release", nargs="?", help="the release to add, or to probe again")
    action.add_argument("--remove", metavar="RELEASE", help="take a release out")
    action.add_argument("--reread", type=Path, metavar="FOLDER", help="read each FOLDER/RELEASE/vllm again")
    parser.add_argument("--wheel", type=Path, help="the release's wheel, to spare the download")
    args = parser.parse_args(arguments)
    try:
        if args.reread:
            _reread(args.reread)
        elif args.remove:
            _remove(args.remove)
        else:
            return _report(_add(args.release, args.wheel))
    except SpecError as error:
        print(error, file=sys.stderr)
        return 2
    return 0


def _progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _add(text: str, wheel: Path | None) -> list[Remark]:
    if not (release := release_name(text)):
        raise Rule.USAGE.error(f'"{text}" is not a release', hint="write it as PyPI does, such as 0.25.0")
    has_dry_start = release_order(release) >= release_order(OLDEST_RELEASE)
    with tempfile.TemporaryDirectory() as scratch:
        if not wheel:
            _progress(f"downloading vLLM {release}")
            wheel = download_release(release, Path(scratch))
        _progress(f"reading vLLM {release}")
        probed = probe_release(str(wheel))
        if release_name(probed["release"]) != release:
            raise Rule.USAGE.error(f"{wheel.name} is vLLM {probed['release']}, and not {release}")
        catalog = Catalog(**probed)
        catalog.release = release
        remarks = list(review.review_names(_unpack(wheel, Path(scratch)))) if has_dry_start else []
    history = built_in()
    if earlier := [name for name in history.releases if release_order(name) < release_order(release)]:
        remarks += review.review_facts(history.catalog(earlier[-1]), catalog)
    additions = dict.fromkeys((catalog_files.PROBED, *catalog_files.READ), catalog)
    if has_dry_start:
        try:
            hashed = probe_compile_keys(catalog, _progress)
        except NoVerdictError as error:
            remarks.append(Remark(f"the compile keys are missing, so `diff` is unsure: {error}", True))
        else:
            additions[compile_keys.FILE] = hashed
            remarks += review.review_folders(catalog, hashed)
    replace_files({path: catalog_files.updated(path, added=[one]) for path, one in additions.items()})
    print(f"added vLLM {release} to {', '.join(path.name for path in additions)}")
    return remarks


def _unpack(wheel: Path, scratch: Path) -> Package:
    if wheel.is_dir():
        return Package(wheel / "vllm")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(scratch, [name for name in archive.namelist() if name.endswith(".py")])
    return Package(scratch / "vllm")


def _report(remarks: list[Remark]) -> int:
    for remark in sorted(remarks, key=lambda remark: remark.needs_work):
        print(f"{'to mend' if remark.needs_work else 'note'}: {remark.text}")
    return int(any(remark.needs_work for remark in remarks))


def _remove(release: str) -> None:
    if release not in built_in().releases:
        raise Rule.USAGE.error(f'the project has no release "{release}"')
    replace_files(
        {path: catalog_files.updated(path, removed=[release]) for path in catalog_files.SECTIONS_OF}
    )


def _reread(folder: Path) -> None:
    packages = {release: folder / release / "vllm" for release in built_in().releases}
    if missing := [release for release, package in packages.items() if not package.is_dir()]:
        raise Rule.USAGE.error(f"{folder} lacks vLLM {', '.join(missing)}", hint="unpack each wheel there")
    catalogs = []
    for release, package in packages.items():
        _progress(f"reading vLLM {release}")
        read = read_source(package)
        catalogs.append(Catalog(release, {}, {}, {}, read["metrics"], read["facts"], classes=read["classes"]))
    replace_files({path: catalog_files.updated(path, added=catalogs) for path in catalog_files.READ})
