"""Installs the pinned outside programs of the local world, without root.

Usage: install.py TOOL...

Each tool gets a folder of its own under $STACKHOOK_TOOLS (default: .local/tools), with its
programs in `bin`. A tool is installed again only when its pins change.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
DEFAULT_TOOLS = HERE.parents[2] / ".local" / "tools"
OLDEST_PYTHON = (3, 11)

# Any other tool is a virtual environment. The file NAME.txt beside this one pins what pip adds.
CONDA_PACKAGES = {
    "actionlint": ["actionlint==1.7.12"],
    "gitea": ["gitea==1.25.5"],
    "kubernetes": [
        "kubernetes-server==1.34.3",
        "kubernetes-client==1.34.3",
        "etcd==3.4.16",
        "kustomize==5.8.1",
        "kubernetes-helm==4.2.0",
    ],
    "opentofu": [
        "opentofu==1.11.5",
        "terraform-provider-local==2.9.0",
        "terraform-provider-random==3.9.0",
    ],
    "pulumi": ["pulumi-core==3.125.0", "pulumi-sdk-python==3.125.0", "python=3.12", "pip"],
    "terraform": ["terraform==1.15.5", "terraform-provider-aws==6.46.0"],
}


def known_tools() -> list[str]:
    return sorted({*CONDA_PACKAGES, *(pins.stem for pins in HERE.glob("*.txt"))})


def pins_of(name: str) -> str:
    pins = HERE / f"{name}.txt"
    for_pip = pins.read_text() if pins.exists() else ""
    if name in CONDA_PACKAGES:
        return "\n".join(CONDA_PACKAGES[name]) + for_pip
    return f"# Python {sys.version}\n" + for_pip


def install_with_pip(name: str, folder: Path) -> None:
    pip = [str(folder / "bin" / "python"), "-m", "pip", "--disable-pip-version-check"]
    pins = str(HERE / f"{name}.txt")
    subprocess.run([*pip, "install", "--quiet", "--no-compile", "-r", pins], check=True)


def install_with_conda(name: str, tools: Path) -> None:
    ensure("conda", tools)
    python = str(tools / "conda" / "bin" / "python")
    script = str(HERE / "from_conda.py")
    folders = [str(tools / name), str(tools / "conda" / "cache")]
    subprocess.run([python, script, *folders, *CONDA_PACKAGES[name]], check=True)


def ensure(name: str, tools: Path) -> None:
    folder = tools / name
    stamp = folder / ".installed"
    # Scripts in an environment name its folder, so a moved one is installed again.
    wanted = f"# {folder}\n{pins_of(name)}"
    # Several checkouts may share one cache.
    with (tools / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp.exists() and stamp.read_text() == wanted:
            return
        print(f"Installing {name} into {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        if name in CONDA_PACKAGES:
            install_with_conda(name, tools)
        else:
            venv.create(folder, with_pip=True, symlinks=True)
        if (HERE / f"{name}.txt").exists():
            install_with_pip(name, folder)
        stamp.write_text(wanted)


def main(names: list[str]) -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("The local world needs Python 3.11 or later. Name one with `make PYTHON=...`.")
    if not names or not set(names) <= set(known_tools()):
        sys.exit(f"Usage: install.py TOOL... where a tool is one of: {', '.join(known_tools())}")
    tools = Path(os.environ.get("STACKHOOK_TOOLS") or DEFAULT_TOOLS).resolve()
    tools.mkdir(parents=True, exist_ok=True)
    for name in names:
        try:
            ensure(name, tools)
        except subprocess.CalledProcessError:
            sys.exit(f"Could not install {name}: see the cause above, then run this again.")


if __name__ == "__main__":
    main(sys.argv[1:])
