"""Set up the environment in .venv, then serve the app or run the tests. Needs only Python.

python run.py serve [DATA] [options of `lcexplore serve`]
python run.py test [options of pytest]
python run.py lock    regenerate constraints.txt with the latest release of every library
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).absolute().parent
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
ENVIRONMENT = ROOT / ".venv"
UV_ENVIRONMENT = ROOT / ".uv"  # separate, because uv has to replace ENVIRONMENT
WHEELS_ONLY = ("--only-binary=:all:", "--no-binary=landcover-error-explorer")


def get_executable(environment: Path, name: str) -> Path:
    return environment / (f"Scripts/{name}.exe" if os.name == "nt" else f"bin/{name}")


def run_uv(*arguments: str | Path, capture_output: bool = False) -> bool:
    """Run uv, installing it first if necessary, and return whether it succeeded."""
    uv = get_executable(UV_ENVIRONMENT, "uv")
    if not uv.exists():
        venv.create(UV_ENVIRONMENT, clear=True, with_pip=True, symlinks=os.name != "nt")
        pip = [get_executable(UV_ENVIRONMENT, "python"), "-m", "pip", "install", "--quiet"]
        if subprocess.call([*pip, "--only-binary=:all:", "-c", "constraints.txt", "uv"], cwd=ROOT):
            sys.exit("uv could not be installed; pip's error is above.")
    command = [uv, "--quiet", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=capture_output).returncode == 0


def has_python_version(python: Path) -> bool:
    if not python.exists():
        return False
    version = subprocess.run([python, "--version"], capture_output=True, text=True).stdout
    return version.startswith(f"Python {PYTHON_VERSION}.")


def create_environment() -> None:
    """Replace ENVIRONMENT, which is left as it is if there is no suitable interpreter."""
    if not (
        run_uv("python", "find", "--system", PYTHON_VERSION, capture_output=True)
        or run_uv("python", "install", "--no-bin", PYTHON_VERSION, capture_output=True)
    ):
        sys.exit(
            f"Python {PYTHON_VERSION} is neither installed nor downloadable: install it from "
            "python.org or with your package manager, then repeat this command."
        )
    if not run_uv("venv", "--clear", "--force", "--seed", "--python", PYTHON_VERSION, ENVIRONMENT):
        sys.exit(f"{ENVIRONMENT} could not be created; uv's error is above.")


def install_project(extras: str) -> None:
    """Install the project with `extras`, unless these requirements are already installed."""
    python = get_executable(ENVIRONMENT, "python")
    inputs = ("pyproject.toml", "constraints.txt", ".python-version")
    # ROOT is included because an editable install does not survive moving the checkout.
    digest = hashlib.sha256(b"".join([bytes(ROOT), *((ROOT / n).read_bytes() for n in inputs)]))
    marker = ENVIRONMENT / f"installed-{extras}"
    if python.exists() and marker.exists() and marker.read_text() == digest.hexdigest():
        return
    if not has_python_version(python):
        create_environment()
    print(f"Installing into {ENVIRONMENT}; the first time takes a few minutes.", file=sys.stderr)
    options = ["--python", python, "--compile-bytecode", "-c", "constraints.txt", *WHEELS_ONLY]
    if not run_uv("pip", "install", *options, "--editable", f".[{extras}]"):
        sys.exit("The installation failed; uv's error is above.")
    marker.write_text(digest.hexdigest())


def exec_module(*arguments: str) -> None:
    command = [str(get_executable(ENVIRONMENT, "python")), "-m", *arguments]
    if os.name == "nt":  # where exec would return to the prompt at once
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


def main() -> None:
    match sys.argv[1:]:
        case ["serve", *arguments]:
            install_project("geo,baselines")
            exec_module("explorer", "serve", *arguments)
        case ["test", *arguments]:
            install_project("dev")
            os.chdir(ROOT)
            exec_module("pytest", "--numprocesses=2", "--dist=loadfile", *arguments)
        case ["lock"]:
            resolution = ["--extra=dev", "--universal", f"--python-version={PYTHON_VERSION}"]
            output = ["--no-header", "--no-annotate", "--output-file=constraints.txt"]
            options = ["--upgrade", *resolution, *WHEELS_ONLY, *output]
            sys.exit(not run_uv("pip", "compile", "pyproject.toml", *options))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
