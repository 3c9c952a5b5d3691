"""launchspec verify"""

from __future__ import annotations

import argparse
import os

from launchspec._phrases import count
from launchspec._rules import Rule
from launchspec.bundles.checking import Checked, Finding, check_bundle
from launchspec.bundles.contents import MANIFEST, SIGNATURE, printable
from launchspec.bundles.host import Launches, describe_host, mismatches, survey_host
from launchspec.bundles.manifest import Manifest
from launchspec.bundles.signing import BadSignature, Signer, Trust, check_signature, git_setting
from launchspec.commands._flags import add_format
from launchspec.commands.reporting import annotate, print_json
from launchspec.diagnostics import suggest
from launchspec_runtime.pins import environment

_MAX_LISTED = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="an archive, or the folder that it unpacks to")
    parser.add_argument(
        "--signed", action="store_true", help="require a signer from git's gpg.ssh.allowedSignersFile"
    )
    parser.add_argument("--allowed-signers", metavar="FILE", help="require a signer from this file")
    parser.add_argument(
        "--revoked-keys", metavar="FILE", help="refuse these keys (default: git's gpg.ssh.revocationFile)"
    )
    parser.add_argument("--host", action="store_true", help="check this host's GPU and packages too")
    parser.add_argument(
        "--launch",
        action="append",
        metavar="NAME",
        help="check the host for this launch only; may be repeated",
    )
    add_format(parser)


def run(args: argparse.Namespace) -> int:
    trust = _trust(args)
    checked = check_bundle(args.bundle)
    manifest, findings = checked.manifest, list(checked.findings)
    signer = host = None
    if trust:
        reason = "Python would run this bytecode, which no signature covers; delete it"
        findings += (Finding("extra", path, reason) for path in checked.bytecode)
    if manifest:
        try:
            signer = _signer(checked, manifest, trust)
        except BadSignature as error:
            findings.append(Finding("signature", None, str(error)))
        if args.host or args.launch:
            launches = _launches(manifest, args.launch)
            host = survey_host(launches, _device_class)
            findings += mismatches(launches, host)
    for finding in findings[:_MAX_LISTED]:
        annotate("error", f"{args.bundle}: {finding}", None)

    if args.format == "json":
        print_json(
            {
                "ok": not findings,
                "bundle": manifest and manifest.summary(),
                "findings": [finding._asdict() for finding in findings],
                "signer": signer and signer._asdict(),
                "host": host,
            }
        )
    elif findings or not manifest:
        print(*findings[:_MAX_LISTED], sep="\n")
        cut = f"; the first {_MAX_LISTED} are shown" if len(findings) > _MAX_LISTED else ""
        print(f"{args.bundle} failed verification: {count(len(findings), 'problem')}{cut}")
    else:
        files = count(len(checked.files) - len(checked.bytecode), "file")
        print(f"verified {files} of {manifest.title}, {manifest.origin}")
        print(_signature_line(signer, trust))
        if checked.bytecode:
            print(f"not checked: {count(len(checked.bytecode), 'file')} of Python bytecode in __pycache__")
        if host is not None:
            print(
                f"this host matches: {describe_host(host)}"
                if host
                else "the launches pin nothing of the host"
            )
    return 1 if findings else 0


def _trust(args: argparse.Namespace) -> Trust | None:
    allowed, revoked = args.allowed_signers, args.revoked_keys
    if not args.signed and allowed is None and revoked is None:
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


def _signature_line(signer: Signer | None, trust: Trust | None) -> str:
    if not signer:
        return "not signed"
    if not trust:
        return f"signed with the key {signer.key}; to check whose that is, pass --allowed-signers or --signed"
    return (
        f"signed by {printable(signer.principal or '')} ({signer.key}), whom {trust.allowed_signers} allows"
    )


def _launches(manifest: Manifest, names: list[str] | None) -> Launches:
    for name in names or ():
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
