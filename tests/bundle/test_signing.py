"""Against the real ssh-keygen, with keys made for the test."""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from release_project import bundle, commit, isolate_git, shell, start, unpack

pytestmark = [
    pytest.mark.services,
    pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs OpenSSH's ssh-keygen"),
]

WHO = "release@example.com"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in "ours", "theirs":
        shell(folder, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", name)
    return folder


@pytest.fixture
def release(project, keys, monkeypatch):
    isolate_git(monkeypatch)
    project.write("allowed", f"{WHO} {(keys / 'ours.pub').read_text()}")
    return start(project)


def verify(project, path, *options):
    return project.run("verify", path, "--allowed-signers", "allowed", *options)


def test_a_signed_bundle_verifies_here_and_with_ssh_keygen_alone(release, keys):
    archive = bundle(release, "--key", keys / "ours")
    top = unpack(archive, release.root / "opt")
    for path in archive, top:
        result = verify(release, path)
        assert result.code == 0
        assert f"signed by {WHO} (SHA256:" in result.out
    options = ("-f", release.root / "allowed", "-I", WHO, "-n", "launchspec", "-s", "SHA256SUMS.sig")
    assert "Good" in shell(
        top, "ssh-keygen", "-Y", "verify", *options, input=(top / "SHA256SUMS").read_text()
    )
    assert bundle(release, "--key", keys / "ours", to="again.tar.gz").read_bytes() == archive.read_bytes()


def test_an_unsigned_bundle_fails_where_a_signer_is_required(release):
    assert verify(release, bundle(release))[:2] == (
        1,
        f"signature: the bundle is not signed\n{release.root}/b.tar.gz failed verification: 1 problem\n",
    )


def test_another_key_is_named_but_not_trusted(release, keys):
    archive = bundle(release, "--key", keys / "theirs")
    fingerprint = shell(keys, "ssh-keygen", "-lf", "theirs.pub").split()[1]
    result = verify(release, archive)
    assert result.code == 1
    assert f"the key {fingerprint} is not accepted by allowed" in result.out
    assert "to check whose that is, pass --allowed-signers" in release.run("verify", archive).out


def test_a_signature_does_not_carry_over_to_other_files(release, keys):
    signed = unpack(bundle(release, "--key", keys / "ours"), release.root / "signed")
    release.write("specs/words.txt", "other")
    commit(release)
    other = unpack(bundle(release), release.root / "other")
    shutil.copy(signed / "SHA256SUMS.sig", other)
    for result in verify(release, other), release.run("verify", other):
        assert result.code == 1
        assert "signature: it is not a signature of these files" in result.out
    shutil.copy(signed / "SHA256SUMS", other)
    assert verify(release, other).code == 1


def test_a_signature_made_for_git_is_no_bundles(release, keys):
    top = unpack(bundle(release), release.root / "opt")
    shell(top, "ssh-keygen", "-Y", "sign", "-n", "git", "-f", keys / "ours", "SHA256SUMS")
    assert "it is not a signature of these files" in verify(release, top).out


@pytest.mark.parametrize(
    ("option", "code"),
    [
        ('namespaces="git"', 1),
        ('namespaces="git,launchspec"', 0),
        ('valid-before="20250101"', 1),
        ('valid-before="20250701"', 0),  # past, but after the commit
        ('valid-after="20250701"', 1),
    ],
)
def test_the_options_of_an_allowed_signer_hold(release, keys, option, code):
    release.write("allowed", f"{WHO} {option} {(keys / 'ours.pub').read_text()}")
    assert verify(release, bundle(release, "--key", keys / "ours")).code == code


def test_allowed_signers_as_windows_saves_them(release, keys):
    release.write("allowed", release.read("allowed").replace("\n", "\r\n").encode("utf-8-sig"))
    result = verify(release, bundle(release, "--key", keys / "ours"), "--format", "json")
    assert result.json["signer"]["principal"] == WHO


def test_a_revoked_key_fails(release, keys):
    archive = bundle(release, "--key", keys / "ours")
    assert verify(release, archive, "--revoked-keys", keys / "theirs.pub").code == 0
    assert verify(release, archive, "--revoked-keys", keys / "ours.pub").code == 1
    assert verify(release, archive, "--revoked-keys", "absent").code == 2


def test_bytecode_fails_where_a_signer_is_required(release, keys):
    top = unpack(bundle(release, "--key", keys / "ours"), release.root / "opt")
    release.write(top / "runtime/launchspec_runtime/__pycache__/worker.cpython-312.pyc", b"")
    assert release.run("verify", top).code == 0
    assert "which no signature covers" in verify(release, top).out


def test_gits_settings_are_used(release, keys):
    assert "git has no SSH signing key" in release.run("bundle", "-o", "b.tar.gz", "--sign").err
    assert "no list of allowed signers" in release.run("verify", bundle(release), "--signed").err
    shell(release.root, "git", "config", "gpg.format", "ssh")
    shell(release.root, "git", "config", "user.signingKey", keys / "ours")
    shell(release.root, "git", "config", "gpg.ssh.allowedSignersFile", release.root / "allowed")
    archive = bundle(release, "--sign")
    assert f"signed by {WHO}" in release.run("verify", archive, "--signed").out
    shell(release.root, "git", "config", "gpg.ssh.revocationFile", keys / "ours.pub")
    assert release.run("verify", archive, "--signed").code == 1


def test_a_public_key_signs_through_the_agent(release, keys, monkeypatch):
    key = f"key::{(keys / 'ours.pub').read_text().strip()}"
    assert "ssh-keygen cannot sign" in release.run("bundle", "-o", "b.tar.gz", "--key", key).err
    # Not in the project's folder: a socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "agent")
        with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
            try:
                while not socket.exists() and agent.poll() is None:
                    time.sleep(0.01)
                monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
                shell(keys, "ssh-add", "ours")
                archive = bundle(release, "--key", key)
            finally:
                agent.terminate()
    assert verify(release, archive).code == 0


@pytest.mark.parametrize("key", ["", "absent", "allowed"])
def test_a_bad_key_never_gives_an_unsigned_bundle(release, key):
    assert release.run("bundle", "-o", "b.tar.gz", "--key", key).code == 2
    assert not (release.root / "b.tar.gz").exists()
