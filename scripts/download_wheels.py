"""Downloads every wheel that a requirement needs on another machine, for `install.sh bundle`.

Usage: download_wheels.py FOLDER ARCH PYTHON_VERSION REQUIREMENT...

`pip download --python-version` picks wheels for the target, but still judges a dependency's conditions, such as
`python_version < "3.13"`, by the Python that runs it. What it leaves out for that reason is asked for by name.
"""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def needed(roots: list[Requirement], wheels: Path, target: dict[str, str]) -> set[str]:
    """The dependencies that hold on the target and not here, as far as these wheels tell."""
    requires = {}
    for wheel in wheels.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            [info] = [path for path in zipfile.Path(archive).iterdir() if path.name.endswith(".dist-info")]
            distribution = PathDistribution(info)
            requires[canonicalize_name(distribution.name)] = distribution.requires or []
    missed, seen, pending = set(), set(), list(roots)
    for parent in pending:
        name = canonicalize_name(parent.name)
        for extra in [extra for extra in ("", *parent.extras) if (name, extra) not in seen]:
            seen.add((name, extra))
            for child in map(Requirement, requires.get(name, ())):
                marker, child.marker = child.marker, None
                if marker is None or marker.evaluate(target | {"extra": extra}):
                    pending.append(child)
                    if marker and not marker.evaluate({"extra": extra}):
                        missed.add(str(child))
    return missed


def main(folder: str, arch: str, python: str, *roots: str) -> None:
    target = {"python_version": python, "python_full_version": f"{python}.2", "platform_machine": arch}
    platforms = ["manylinux2014", *(f"manylinux_2_{glibc}" for glibc in range(17, 37))]
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", f"--python-version={python}"]
    pip += [f"--platform={platform}_{arch}" for platform in platforms]
    more: set[str] = set()
    while True:
        with tempfile.TemporaryDirectory() as wheels:
            subprocess.run([*pip, "--dest", wheels, *roots, *sorted(more)], check=True)
            if (missed := needed([*map(Requirement, roots)], Path(wheels), target)) <= more:
                shutil.copytree(wheels, folder, dirs_exist_ok=True)
                return
        more |= missed


if __name__ == "__main__":
    main(*sys.argv[1:])
