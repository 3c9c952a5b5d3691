"""Sign SHA256SUMS and check its signature with `ssh-keygen -Y`, as git does for commits."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from launchspec.base.git import git_answer
from launchspec.base.rules import Rule
from launchspec.base.source import read_file

# Signed along with the text, so that a signature made for git or for files is not valid for a bundle.
NAMESPACE = "launchspec"


class BadSignature(Exception):
    """A signature that is absent, is not of these files, or is by a key that is not trusted."""


class Signer(NamedTuple):
    """Who signed a bundle."""

    key: str  # its fingerprint
    principal: str | None = None  # None if no list of allowed signers was checked


class Trust(NamedTuple):
    """The files that list whose signatures count."""

    allowed_signers: str
    revoked_keys: str | None


def git_setting(name: str, folder: str = ".") -> str | None:
    """Return a value from git's config, with ~ expanded, or None if it is not set."""
    # A downloaded folder could pose as a bare repository, and so choose whom to trust.
    return git_answer(folder, "-c", "safe.bareRepository=explicit", "config", "--type=path", "--get", name)


def sign(message: bytes, key: str) -> bytes:
    """Return the message's signature.

    `key` is a private key's file, or the file or text of a public key that ssh-agent holds.
    """
    with tempfile.TemporaryDirectory() as scratch:
        if key.startswith(("key::", "ssh-")) and not os.path.exists(key):
            file = Path(scratch, "key.pub")
            file.write_text(key.removeprefix("key::"))
        elif not (file := Path(os.path.expanduser(key))).is_file():
            raise Rule.SIGNING_FAILED.error(
                f"cannot read the signing key {key}", hint="name the file of an SSH key"
            )
        # Sign a file, so that standard input stays free for a passphrase.
        text = Path(scratch, "message")
        text.write_bytes(message)
        done = _keygen("sign", "-n", NAMESPACE, "-f", file, text)
        if done.returncode:
            raise Rule.SIGNING_FAILED.error(
                f"ssh-keygen cannot sign with {key}: {_keygen_output(done)}",
                hint="name a private key, or a public key that ssh-agent holds",
            )
        return Path(scratch, "message.sig").read_bytes()


def check_signature(message: bytes, signature: bytes, trust: Trust | None, signed_at: int | None) -> Signer:
    """Return the signer, or raise BadSignature. As in git, the key must be valid at the commit's time."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "signature")
        file.write_bytes(signature)
        done = _keygen("check-novalidate", "-n", NAMESPACE, "-s", file, message=message)
        key = re.search(rb"SHA256:\S+", done.stdout)
        if done.returncode or not key:
            raise BadSignature(f"it is not a signature of these files ({_keygen_output(done)})")
        signer = Signer(key[0].decode())
        if trust is None:
            return signer
        # ssh-keygen would take a byte order mark for part of the first name.
        allowed = Path(scratch, "allowed")
        allowed.write_bytes(f"{read_file(trust.allowed_signers).text}\n".encode())
        moment = time.strftime("%Y%m%d%H%M%S", time.localtime(signed_at))
        options = ("-f", allowed, "-s", file, f"-Overify-time={moment}")
        revoked = ("-r", trust.revoked_keys) if trust.revoked_keys else ()
        done = _keygen("find-principals", *options)
        for principal in done.stdout.decode(errors="replace").splitlines():
            done = _keygen("verify", "-n", NAMESPACE, "-I", principal, *options, *revoked, message=message)
            if not done.returncode:
                return signer._replace(principal=principal)
        output = _keygen_output(done).replace(str(allowed), trust.allowed_signers)
        key_lists = " or ".join(filter(None, trust))
        raise BadSignature(f"the key {signer.key} is not accepted by {key_lists} ({output})")


def _keygen(*arguments: str | Path, message: bytes | None = None) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            ["ssh-keygen", "-Y", *arguments], input=message, capture_output=True, check=False
        )
    except OSError as error:
        raise Rule.MISSING_DEPENDENCY.error(
            f"cannot run ssh-keygen: {error.strerror}", hint="signatures need OpenSSH 8.9 or later"
        ) from None


def _keygen_output(done: subprocess.CompletedProcess[bytes]) -> str:
    return "; ".join((done.stderr or done.stdout).decode(errors="replace").strip().splitlines())[:500]
