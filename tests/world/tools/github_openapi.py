"""Fetches GitHub's OpenAPI description from the npm registry, once, and prints its path.

Usage: github_openapi.py FOLDER

The registry is the one that npm would use: $NPM_CONFIG_REGISTRY, or `registry` in ~/.npmrc.
"""

import base64
import hashlib
import io
import os
import sys
import tarfile
import urllib.request
from pathlib import Path

VERSION = "24.0.0"
SHA512 = "KIpEIm6oND1tyTT3m/xyJZVJuduifs9BKLevaIjm+MBheg4ossTzLrx2leNgJoXccoIx5SjGGH/Esu/yecjirg=="
MEMBER = "package/generated/api.github.com.json"
PUBLIC_REGISTRY = "https://registry.npmjs.org"


def registry() -> str:
    """The registry for the package's scope, or else the general one."""
    variables = {name.lower(): value for name, value in os.environ.items()}
    npmrc = Path(variables.get("npm_config_userconfig") or Path.home() / ".npmrc")
    lines = npmrc.read_text().splitlines() if npmrc.is_file() else []
    pairs = (line.partition("=") for line in lines)
    settings = {key.strip(): value.strip().strip("\"'") for key, _, value in pairs}
    chosen = (
        settings.get("@octokit:registry")
        or variables.get("npm_config_registry")
        or settings.get("registry")
        or PUBLIC_REGISTRY
    )
    return chosen.rstrip("/")


def download() -> bytes:
    url = f"{registry()}/@octokit/openapi/-/openapi-{VERSION}.tgz"
    try:
        with urllib.request.urlopen(url, timeout=180) as response:
            package = response.read()
    except OSError as error:
        sys.exit(f"Could not fetch @octokit/openapi: {error}. Is NPM_CONFIG_REGISTRY right?")
    if base64.b64encode(hashlib.sha512(package).digest()).decode() != SHA512:
        sys.exit(f"The registry's @octokit/openapi {VERSION} does not have the pinned checksum.")
    with tarfile.open(fileobj=io.BytesIO(package), mode="r|gz") as archive:
        for member in archive:
            if member.name == MEMBER and (file := archive.extractfile(member)):
                return file.read()
    sys.exit(f"@octokit/openapi {VERSION} has no {MEMBER}.")


def main(folder: Path) -> None:
    path = folder / f"{VERSION}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        # Two tests may fetch at once, and neither may see half a file.
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(download())
        partial.replace(path)
    print(path)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
