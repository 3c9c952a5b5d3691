"""Downloads the other people's files that tests read, which public_files.tsv lists, and checks their sums."""

import argparse
import csv
import hashlib
import http.client
import sys
import urllib.request
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
LIST = REPO / "tests/support/public_files.tsv"
SHARED = REPO.parent / "shared/data"
STARTS = SHARED / "starts"
DOWNLOADED = REPO / "build/public-files"


def folder():
    """The folder from which tests read the files, or None where there is none."""
    return next((path for path in (SHARED, DOWNLOADED) if path.is_dir()), None)


def read_list(path=LIST):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def has_sum(data, row):
    return hashlib.sha256(data).hexdigest() == row["sha256"]


def download(row, out):
    """Writes one file, unless it is there already. Bytes with another sum are never written."""
    target = out / row["path"]
    if target.is_file() and has_sum(target.read_bytes(), row):
        return
    with urllib.request.urlopen(row["address"], timeout=60) as response:
        data = response.read()
    if not has_sum(data, row):
        raise ValueError("its sha256 is not the listed one")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--list", type=Path, default=LIST)
    parser.add_argument("--out", type=Path, default=DOWNLOADED)
    options = parser.parse_args()
    rows, failed = read_list(options.list), 0
    for row in rows:
        try:
            download(row, options.out)
        except (OSError, ValueError, http.client.HTTPException) as error:
            print(f"{row['path']}: {row['address']}: {error}", file=sys.stderr)
            failed += 1
    print(f"{len(rows) - failed} of {len(rows)} files are in {options.out}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
