"""Builds the release for this machine's architecture.

Usage: dist.py PROFILE FOLDER

The archive has the command, an archive for each function of template.yaml, and the templates. It
holds no time, owner or order of this machine, so the same binaries give the same bytes.
"""

import gzip
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

INFRA = Path(__file__).resolve().parent
CHECKOUT = INFRA.parent
LAMBDA_ARCHITECTURES = {"x86_64": "x86_64", "aarch64": "arm64"}
EARLIEST_ZIP_TIME = (1980, 1, 1, 0, 0, 0)

FUNCTION = re.compile(
    r"^  (\w+):\n    Type: AWS::Serverless::Function\n(?:    .*\n)+", re.MULTILINE
)

SAM_CONFIG = """\
version = 0.1

[default.global.parameters]
stack_name = "stackhook"

[default.deploy.parameters]
capabilities = "CAPABILITY_NAMED_IAM"
resolve_s3 = true
s3_prefix = "stackhook"
fail_on_empty_changeset = false
"""


def replace_once(text: str, pattern: str, replacement: str) -> str:
    replaced, count = re.subn(pattern, replacement, text, flags=re.MULTILINE)
    if count != 1:
        sys.exit(f"infra/template.yaml has {pattern!r} {count} times, and dist.py expects it once.")
    return replaced


def released_template(template: str, architecture: str) -> str:
    """The template, with each function's archive, and only the architecture that those have."""

    def with_archive(function: re.Match[str]) -> str:
        block = replace_once(function[0], r"^    Metadata: \{ BuildMethod: makefile \}\n", "")
        return replace_once(block, r"CodeUri: \.$", f"CodeUri: functions/{function[1].lower()}.zip")

    template = FUNCTION.sub(with_archive, template)
    if "CodeUri: .\n" in template:
        sys.exit("infra/template.yaml has a function that dist.py does not recognise.")
    parameter = f"Type: String, AllowedValues: [{architecture}], Default: {architecture}"
    return replace_once(template, r"^  Architecture: \{.*$", f"  Architecture: {{ {parameter} }}")


def build(target: str, profile: str, folder: Path) -> None:
    """Has infra/Makefile put a program into `folder`, as `sam build` does."""
    folder.mkdir(parents=True)
    settings = [f"PROFILE={profile}", f"ARTIFACTS_DIR={folder}"]
    subprocess.run(["make", "--silent", "-C", str(INFRA), target, *settings], check=True)
    if profile != "release":
        # With their symbols, a worker and its job are past Lambda's 250 MB.
        subprocess.run(["strip", *map(str, folder.iterdir())], check=True)


def write_zip(folder: Path, archive: Path, level: int) -> None:
    with zipfile.ZipFile(archive, "w") as zipped:
        for program in sorted(folder.iterdir()):
            entry = zipfile.ZipInfo(program.name, EARLIEST_ZIP_TIME)
            entry.external_attr = 0o100755 << 16
            zipped.writestr(entry, program.read_bytes(), zipfile.ZIP_DEFLATED, level)


def checksums(folder: Path, files: list[Path]) -> str:
    """In the format of `sha256sum`."""
    return "".join(
        f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.relative_to(folder)}\n"
        for file in sorted(files)
    )


def write_tar(folder: Path, archive: Path, level: int) -> None:
    def plain(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        mode = 0o755 if entry.isdir() or entry.mode & 0o100 else 0o644
        return entry.replace(mtime=0, mode=mode, uid=0, gid=0, uname="", gname="", deep=False)

    with (
        archive.open("wb") as file,
        gzip.GzipFile("", "wb", level, file, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as tar,
    ):
        tar.add(folder, folder.name, filter=plain)


def assemble(profile: str, architecture: str, level: int, work: Path) -> Path:
    release = work / "stackhook"
    template = (INFRA / "template.yaml").read_text()
    released = released_template(template, architecture)
    build("cli", profile, release / "bin")
    (release / "functions").mkdir()
    for function in FUNCTION.findall(template):
        build(f"build-{function}", profile, work / function)
        write_zip(work / function, release / "functions" / f"{function.lower()}.zip", level)
    for file in [*INFRA.glob("*.yaml"), CHECKOUT / "LICENSE"]:
        shutil.copyfile(file, release / file.name)
    (release / "template.yaml").write_text(released)
    (release / "samconfig.toml").write_text(SAM_CONFIG)
    files = [path for path in release.rglob("*") if path.is_file()]
    (release / "SHA256SUMS").write_text(checksums(release, files))
    return release


def main(profile: str, folder: Path) -> None:
    machine = platform.machine()
    if sys.platform != "linux" or machine not in LAMBDA_ARCHITECTURES:
        sys.exit("Lambda runs Linux on x86-64 or arm64: build the release on one of those.")
    level = 9 if profile == "release" else 1
    # infra/Makefile changes folder on its way to cargo.
    if target := os.environ.get("CARGO_TARGET_DIR"):
        os.environ["CARGO_TARGET_DIR"] = os.path.abspath(target)
    folder.mkdir(parents=True, exist_ok=True)
    archive = folder / f"stackhook-linux-{machine}.tar.gz"
    with tempfile.TemporaryDirectory() as work:
        release = assemble(profile, LAMBDA_ARCHITECTURES[machine], level, Path(work))
        write_tar(release, archive, level)
    archive.with_name(f"{archive.name}.sha256").write_text(checksums(folder, [archive]))
    print(f"Built {archive}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("Usage: dist.py PROFILE FOLDER")
    try:
        main(sys.argv[1], Path(sys.argv[2]))
    except subprocess.CalledProcessError:
        sys.exit("The release was not built: see the cause above.")
