"""Verify a bundle: its files, its signature, and this host against what it pins."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from launchspec._rules import Rule
from launchspec.bundles.checking import Checked, Finding, check_bundle
from launchspec.bundles.contents import MANIFEST, SIGNATURE, printable
from launchspec.bundles.host import Launches, mismatches, survey_host
from launchspec.bundles.manifest import Manifest
from launchspec.bundles.signing import BadSignature, Signer, Trust, check_signature, git_setting
from launchspec.diagnostics import suggest
from launchspec_runtime.pins import environment


class Verification(NamedTuple):
    """What verifying a bundle found. It has passed where there are no findings."""

    checked: Checked
    findings: list[Finding]  # those about its files, and then the others
    trust: Trust | None  # None where no signer was required
    signer: Signer | None
    host: dict[str, str | None] | None  # None where the host was not checked


def verify_bundle(
    path: str,
    *,
    signed: bool = False,
    allowed_signers: str | None = None,
    revoked_keys: str | None = None,
    check_host: bool = False,
    launches: Sequence[str] = (),
) -> Verification:
    """The verification of an archive or a folder. Naming `launches` checks the host, for those alone."""
    trust = _trust(signed, allowed_signers, revoked_keys)
    checked = check_bundle(path)
    findings = list(checked.findings)
    signer = host = None
    if trust:
        reason = "Python would run this bytecode, which no signature covers; delete it"
        findings += (Finding("extra", cached, reason) for cached in checked.bytecode)
    if checked.manifest:
        try:
            signer = _signer(checked, checked.manifest, trust)
        except BadSignature as error:
            findings.append(Finding("signature", None, str(error)))
        if check_host or launches:
            needs = _launches(checked.manifest, launches)
            host = survey_host(needs, _device_class)
            findings += mismatches(needs, host)
    return Verification(checked, findings, trust, signer, host)


def _trust(signed: bool, allowed: str | None, revoked: str | None) -> Trust | None:
    if not signed and allowed is None and revoked is None:
        return None
    if allowed is None and (allowed := git_setting("gpg.ssh.allowedSignersFile")) is None:
        raise Rule.SIGNING_FAILED.error(
            "there is no list of allowed signers",
            hint="pass --allowed-signers FILE, or set git's gpg.ssh.allowedSignersFile",
        )
    trust = Trust(allowed, git_setting("gpg.ssh.revocationFile") if revoked is None else revoked)
    for path in trust:
        if path is not None and not os.path.isfile(path):
            raise Rule.SIGNING_FAILED.error(f'cannot read the list of keys "{path}": there is no such file')
    return trust


def _signer(checked: Checked, manifest: Manifest, trust: Trust | None) -> Signer | None:
    if SIGNATURE not in checked.files:
        if trust:
            raise BadSignature("the bundle is not signed")
        return None
    # The sums that the files were held to, whatever the file of that name says.
    sums = manifest.sums(checked.files[MANIFEST].content)
    return check_signature(sums, checked.files[SIGNATURE].content, trust, manifest.commit_time)


def _launches(manifest: Manifest, names: Sequence[str]) -> Launches:
    for name in names:
        if name not in manifest.launches:
            hint = suggest(name, map(printable, manifest.launches))
            raise Rule.UNKNOWN_NAME.error(f'the bundle has no launch "{name}"', hint=hint)
    return {name: manifest.launches[name] for name in names or manifest.launches}


def _device_class() -> str:
    try:
        return environment.describe("triton")["device"]
    # Triton may be absent, and its drivers fail each in a way of its own.
    except Exception as error:
        return f"no GPU that Triton can use ({str(error).partition(chr(10))[0][:200]})"
