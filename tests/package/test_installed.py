"""The wheel and the CMake package, installed and used outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("NEARCODE_BUILD", ROOT / "build"))


def run(*command, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_command_searches(program, folder):
    np.save(folder / "base.npy", np.array([[0, 0], [3, 4]], np.float32))
    np.save(folder / "queries.npy", np.array([[3, 2]], np.float32))
    printed = run(program, "search", "base.npy", "queries.npy", "-k", "1", cwd=folder)
    assert printed == "query\trank\tid\tsqeuclidean\n0\t0\t1\t4\n"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed in one place and moved to another."""
    folder = tmp_path_factory.mktemp("cmake")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_a_separate_cmake_project(prefix, tmp_path):
    source = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    run("cmake", "-S", source, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build/search") == "query 0: row 1 at 1\nquery 1: row 2 at 2\n"
    assert run(tmp_path / "build/stream") == "501\n250000\n749499\n"


def test_the_cmake_package_needs_no_other(prefix):
    included = {
        name for file in prefix.rglob("*.hpp") for name in re.findall("#include <(.*)>", file.read_text())
    }
    assert "vector" in included
    assert [name for name in included if not re.fullmatch("[a-z_]+", name)] == []
    assert "INTERFACE_LINK_LIBRARIES" not in next(prefix.rglob("nearcodeConfig.cmake")).read_text()


def test_the_installed_command(prefix, tmp_path):
    assert_command_searches(prefix / "bin/nearcode", tmp_path)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Without CUDA, which would take minutes to compile again."""
    folder = tmp_path_factory.mktemp("wheel")
    settings = ["cmake.define.NEARCODE_CUDA=OFF", f"build-dir={BUILD / 'wheel'}"]
    options = ["--no-deps", "--no-build-isolation", *(f"--config-settings={text}" for text in settings)]
    run(sys.executable, "-m", "pip", "wheel", *options, "--wheel-dir", folder, ROOT)
    (file,) = folder.glob("*.whl")
    return file


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-compile", wheel)
    return folder


def test_the_wheel_searches_from_python(environment, tmp_path):
    example = shutil.copy(ROOT / "examples/search.py", tmp_path)
    assert run(environment / "bin/python", example) == "query 0: row 7 at 0.08\nquery 1: row 42 at 0.08\n"


def test_the_wheel_searches_from_the_command(environment, tmp_path):
    assert_command_searches(environment / "bin/nearcode", tmp_path)


def test_the_wheel_is_typed_and_has_no_development_files(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {"nearcode/py.typed", "nearcode/_core.pyi"} <= set(names)
    assert [name for name in names if name.endswith((".hpp", ".cmake", ".a"))] == []


@pytest.mark.parametrize(
    ("library", "holder"),
    [
        ("libaec", "Klimarechenzentrum"),
        ("libcli11", "Cincinnati"),
        ("libfast-float", "fast_float"),
        ("libfmt", "Zverovich"),
        ("libhdf5", "The HDF Group"),
        ("libhwy", "Google"),
        ("libxxhash", "Collet"),
        ("nanobind", "Wenzel Jakob"),
        ("nlohmann-json3", "Lohmann"),
        ("robin-map", "Goetghebuer"),
        ("zlib1g", "Mark Adler"),
    ],
)
def test_the_wheel_carries_the_notice_of_each_library_in_it(environment, library, holder):
    (notice,) = environment.glob(f"lib/*/site-packages/nearcode-*.dist-info/licenses/bundled/{library}.txt")
    assert holder in notice.read_text()


def test_the_wheel_needs_only_the_c_and_cpp_runtimes(environment):
    package = next(environment.glob("lib/*/site-packages/nearcode"))
    for binary in [*package.glob("_core*.so"), package / "bin/nearcode"]:
        needed = dict(re.findall(r"(\S+)\.so\S* => (\S+)", run("ldd", binary)))
        outside = {name for name, path in needed.items() if not path.startswith(str(package))}
        assert "libnearcode" in needed
        assert outside <= {"libc", "libdl", "libgcc_s", "libm", "libpthread", "librt", "libstdc++"}
