"""Fetch an image's digest from its registry, with ORAS and the user's Docker or Podman login."""

from __future__ import annotations

import hashlib
import os
import re
from functools import partial
from typing import Any

import requests
from oras.auth import get_auth_backend
from oras.container import Container

from launchspec.base.rules import Rule
from launchspec.pipeline.resolve.lock.entries import Entry, Image, parse_image
from launchspec.pipeline.resolve.lock.references import Reference

# An index comes first, so that one digest serves every platform.
_MEDIA_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_IS_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3})(:\d+)?").fullmatch


def ask_registry(reference: Reference, timeout: float) -> Entry:
    name, image = reference.name, parse_image(reference.name)
    if image is None:
        hint = "write [HOST/]NAME[:TAG], with the name in lower case"
        raise Rule.UNKNOWN_REFERENCE.error(f'"{name}" is not a valid image name', reference.at, hint=hint)
    try:
        response = _manifest(image, timeout)
        if response.status_code in (401, 403, 404):
            hint = f"check its name and tag; if it is private, run `docker login {image.host}`"
            message = f"{image.host} has no image {name} that you may read"
            raise Rule.UNKNOWN_REFERENCE.error(message, reference.at, hint=hint)
        response.raise_for_status()
        if "schemaVersion" not in response.json():
            raise ValueError
    except (OSError, ValueError) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"status {status}" if status else type(error).__name__
        message = f"{image.host} gave no answer for {name} ({cause})"
        raise Rule.NO_ANSWER.error(message, reference.at, hint="check the host and the connection") from None
    full = f"{image.host}/{image.path}{'@' if ':' in image.version else ':'}{image.version}"
    return Entry(full, "", f"sha256:{hashlib.sha256(response.content).hexdigest()}", (), None)


def _manifest(image: Image, timeout: float) -> Any:
    """Request the image's manifest. ORAS's own request would retry a missing image for two minutes."""
    is_hub = image.host == "docker.io"
    address = f"{'registry-1.docker.io' if is_hub else image.host}/v2/{image.path}/manifests/{image.version}"
    headers = {"Accept": ", ".join(_MEDIA_TYPES)}
    with requests.Session() as session:
        session.request = partial(session.request, timeout=timeout)
        try:
            response = session.get(f"https://{address}", headers=headers)
        except requests.exceptions.SSLError:
            # Like Docker, allow plain HTTP only for a registry on this machine.
            if not _IS_LOOPBACK(image.host):
                raise
            response = session.get(f"http://{address}", headers=headers)
        if response.status_code != 401:
            return response
        is_basic = response.headers.get("Www-Authenticate", "").lower().startswith("basic")
        login = get_auth_backend("basic" if is_basic else "token", session, response.url.startswith("http:"))
        account = Container(image.path)
        account.registry = "https://index.docker.io/v1/" if is_hub else image.host
        login.load_configs(account, [path for path in _login_files() if os.path.isfile(path)])
        if is_basic and not hasattr(login, "_basic_auth"):
            return response
        headers, _ = login.authenticate_request(response, headers)
        return session.get(response.url, headers=headers)


def _login_files() -> list[str]:
    """List the login files other than ~/.docker/config.json, which ORAS reads by itself."""
    places = (
        ("DOCKER_CONFIG", "/config.json"),
        ("REGISTRY_AUTH_FILE", ""),
        ("XDG_RUNTIME_DIR", "/containers/auth.json"),
    )
    return [os.environ[name] + rest for name, rest in places if name in os.environ]
