"""Compiles GLSL and OpenCL C to SPIR-V with the compilers that are installed."""

from __future__ import annotations

import codecs
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from nirsat.engine.read.spirv.limits import COMPILER_SECONDS
from nirsat.engine.read.spirv.registers import with_classes_apart
from nirsat.engine.support.errors import NirsatError, Source
from nirsat.engine.support.files import GLSL_ENDINGS, read_bytes

LLVM_VERSIONS = range(30, 10, -1)


def compile_source(path: Path, options: Sequence[str] = ()) -> bytes:
    """The module for an OpenCL C, GLSL or HLSL file. `options` go to glslang or clang, last."""
    compile_ = _compile_kernels if path.suffix.lower() == ".cl" else _compile_shader
    with tempfile.TemporaryDirectory() as folder:
        return compile_(path, options, Path(folder, "module.spv"))


def _compile_kernels(path: Path, options: Sequence[str], module: Path) -> bytes:
    clang, translator = _opencl_compilers(path)
    bitcode = module.with_suffix(".bc")
    _run(path, [*clang, *options, "-o", bitcode, path.absolute()])
    try:
        _run(path, [translator, bitcode, "-o", module])
    except NirsatError:
        # LLVM's optimiser makes what SPIR-V cannot say, such as a 2-bit `switch (x & 3)`.
        _run(path, [*clang, *options, "-O0", "-o", bitcode, path.absolute()])
        _run(path, [translator, bitcode, "-o", module])
    return module.read_bytes()


def _compile_shader(path: Path, options: Sequence[str], module: Path) -> bytes:
    ending = path.suffix.lower()
    if ending not in GLSL_ENDINGS and Path(path.stem).suffix not in GLSL_ENDINGS:
        message = f"the name must say the stage, as {path.stem}.frag{ending} does"
        raise NirsatError(f"{message}: {', '.join(GLSL_ENDINGS)}", Source(str(path)).at(0))
    glslang = shutil.which("glslang") or shutil.which("glslangValidator")
    if glslang is None:
        raise _missing(path, "GLSL", "glslang (Debian: glslang-tools)")
    command = [glslang, "--quiet", "--target-env", "vulkan1.2", "-g", "--aml"]
    if ending in GLSL_ENDINGS:
        command += ["-S", ending[1:]]
    elif ending == ".hlsl":  # -Od: the reader needs no legalising, and glslang 12 can crash at it
        command += ["-D", "-e", "main", "-Od"]
    command += [*options, "-o", str(module)]

    def compile_with(more: Sequence[str]) -> bytes:
        if (text := read_bytes(path)).startswith(codecs.BOM_UTF8):  # which glslang cannot read
            module.with_name(path.name).write_bytes(text.removeprefix(codecs.BOM_UTF8))
            _run(path, [*command, *more, f"-I{path.absolute().parent}", f"./{path.name}"], module.parent)
        else:
            _run(path, [*command, *more, path.absolute()])
        return module.read_bytes()

    compiled = compile_with(["--amb"])
    return with_classes_apart(compiled, compile_with, Source(str(path))) if ending == ".hlsl" else compiled


def _opencl_compilers(path: Path) -> tuple[list[str], str]:
    """llvm-spirv only reads the bitcode of a clang of its own version."""
    for suffix in [*(f"-{version}" for version in LLVM_VERSIONS), ""]:
        clang, translator = shutil.which(f"clang{suffix}"), shutil.which(f"llvm-spirv{suffix}")
        if clang and translator:
            command = [clang, "-x", "cl", "-cl-std=CL2.0", "-target", "spir64", "-c", "-emit-llvm", "-O2"]
            command += ["-Xclang", "-finclude-default-header", "-fno-vectorize", "-fno-slp-vectorize"]
            command.append("-gline-tables-only")
            if suffix in ("-15", "-16"):  # their translators need typed pointers
                command += ["-Xclang", "-no-opaque-pointers"]
            return command, translator
    raise _missing(path, "OpenCL C", "clang and llvm-spirv of one version (Debian: clang-15 llvm-spirv-15)")


def _missing(path: Path, language: str, tools: str) -> NirsatError:
    return NirsatError(f"to read {language}, install {tools}", Source(str(path)).at(0))


def _run(path: Path, command: list[str | Path], folder: Path | None = None) -> None:
    tool, place = Path(command[0]).name, Source(str(path)).at(0)
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=COMPILER_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise NirsatError(f"{tool} took more than {COMPILER_SECONDS} seconds", place) from None
    if done.returncode:
        said = (done.stdout + done.stderr).decode(errors="replace").strip()
        what = f"{tool} {'crashed' if done.returncode < 0 else 'failed'}"
        raise NirsatError(f"{what}:\n{said}" if said else what, place)
