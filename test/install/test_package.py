"""What the package says and holds: its dependencies, its libraries' exports and its headers."""

import re
from pathlib import Path

import pytest

from machine import ROOT, run

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
HEADERS = sorted(path.name for path in (ROOT / "lib/weft/include").iterdir())


def library_dir(unpacked):
    return next(unpacked.glob("lib/*/libweft.so")).parent


def declared_functions(unpacked, headers):
    code = "".join((unpacked / "include" / header).read_text() for header in headers)
    code = re.sub(r"/\*.*?\*/|\btypedef [^;]*;", "", code, flags=re.DOTALL)
    return set(re.findall(r"\b(weft_\w+)\(", code))


def test_package_has_the_version_of_its_programs(package, unpacked):
    version = run("dpkg-deb", "--field", package, "Version")
    said = run(unpacked / "bin/weft", "--version", env={"LD_LIBRARY_PATH": library_dir(unpacked)})
    assert said == f"weft {version}"


def test_scripts_install_all_that_the_package_names_as_needed_to_build_it(clone):
    assert run("dpkg-checkbuilddeps", "-I", cwd=clone) == ""


def test_packaging_leaves_the_checkout_clean(package, clone):
    assert run("git", "-c", f"safe.directory={clone}", f"--git-dir={clone}/.git", "status",
               "--porcelain", cwd=clone) == ""


def test_package_needs_no_development_package(package):
    assert "-dev" not in run("dpkg-deb", "--field", package, "Depends")


def test_removing_the_package_removes_its_files_and_the_machine_never_had_them(machine, package):
    status = Path("/var/lib/dpkg/status").read_bytes()
    machine.as_root("dpkg", "--install", package)
    assert Path("/var/lib/dpkg/status").read_bytes() == status
    machine.as_root("dpkg", "--purge", "weft")
    assert machine.as_root("find", "/run/changes/usr", "-type", "f,l") == ""


@pytest.mark.parametrize("name, headers", [
    ("libweft", [header for header in HEADERS if header != "weft_pipeline.h"]),
    ("libweft-pipeline", ["weft_pipeline.h"]),
])
def test_library_is_versioned_and_exports_just_what_its_headers_declare(unpacked, name, headers):
    library = library_dir(unpacked) / f"{name}.so"
    exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    declared = {f"{function}@@WEFT_0" for function in declared_functions(unpacked, headers)}
    assert set(exported) == declared | {"WEFT_0"}
    assert f"soname: [{name}.so.0]" in run("readelf", "--dynamic", library)


@pytest.mark.parametrize("compiler", [["cc", "-xc", "-std=c99"], ["c++", "-xc++", "-std=c++11"]],
                         ids=["c", "c++"])
def test_each_header_compiles_alone(unpacked, compiler):
    assert sorted(path.name for path in (unpacked / "include").iterdir()) == HEADERS
    run(*compiler, *STRICT, "-fsyntax-only", "-I.", *HEADERS, cwd=unpacked / "include")


def test_cxx_program_links_with_every_function(unpacked, tmp_path):
    functions = sorted(declared_functions(unpacked, HEADERS))
    (tmp_path / "all.cpp").write_text("\n".join([
        *(f"#include <{header}>" for header in HEADERS),
        *(f"auto *address_of_{function} = &{function};" for function in functions),
        "int main() { return weft_now_ns() == 0; }\n"]))
    run("c++", *STRICT, "all.cpp", f"-I{unpacked}/include", f"-L{library_dir(unpacked)}",
        "-lweft-pipeline", "-lweft", cwd=tmp_path)
    run(tmp_path / "a.out", env={"LD_LIBRARY_PATH": library_dir(unpacked)})
