"""Compiles GLSL and HLSL with glslang."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from nirsat.engine.read.sources.build import GLSL_STAGES, Build, Compiled
from nirsat.engine.read.sources.copies import copied_for_glslang
from nirsat.engine.read.sources.registers import with_classes_apart
from nirsat.engine.read.sources.tools import Rejected, error_in, run_tool, written
from nirsat.engine.support.errors import Source, unknown
from nirsat.engine.support.files import name_of


def compile_shader(path: Path, build: Build, entry: str | None, scratch: Path) -> Compiled:
    name, _, model = (entry or "main").partition(":")
    stage, is_hlsl = _stage(path, name, model), path.suffix.lower() == ".hlsl"
    glslang = shutil.which("glslang") or shutil.which("glslangValidator")
    if glslang is None:
        raise error_in(path, "to read GLSL or HLSL, install glslang (Debian: glslang-tools)")
    module = scratch / "module.spv"
    # For Vulkan 1.2, glslang 12 gives HLSL's buffers a decoration that SPIRV-Tools refuse at that version.
    environment = "vulkan1.1" if is_hlsl else "vulkan1.2"
    command = [glslang, "--quiet", "--target-env", environment, "-g", "--aml", "-S", stage[1:]]
    if is_hlsl:  # -Od: the reader needs no legalising, and glslang 12 can crash at it
        command += ["-D", "-e", name, "-Od"]
    folder = copied_for_glslang(path, build, scratch / "copies", is_hlsl=is_hlsl)
    # The module holds the files' names, which must not differ from run to run.
    file, searched = str(path.absolute()), [str(Path(each).absolute()) for each in build.includes]
    if folder:
        file, home = f"./{path.name}", path.absolute().parent
        searched = [*(os.path.relpath(each, home) for each in searched), str(home), *searched]
    command += [f"-I{each}" for each in reversed(searched)]  # glslang searches the last first
    options = [f"-I{Path(word[2:]).absolute()}" if word.startswith("-I") else word for word in build.options]
    command += [*build.define_words(), *options, "-o", str(module), file]

    def compile_with(more: Sequence[str]) -> bytes:
        try:
            run_tool(path, [*command, *more], folder)
        except Rejected as failure:
            if "non-opaque uniforms outside a block" in failure.message:
                hint = (
                    "For GLSL that was written for OpenGL, add -X -R, which puts such uniforms into a block."
                )
                raise error_in(path, f"{failure.message}\n{hint}") from None
            if "Entry point not found" not in failure.message or "ERROR" in failure.message:
                raise
            raise error_in(
                path, f"the file has no function '{name}'; name its entry point with --entry"
            ) from None
        return written(path, module)

    compiled = compile_with(["--amb"])
    if is_hlsl:
        compiled = with_classes_apart(compiled, compile_with, Source(name_of(path)))
    return Compiled(compiled, is_whole=not (is_hlsl or model))


def _stage(path: Path, name: str, model: str) -> str:
    """As a file's ending."""
    if model and model not in GLSL_STAGES:
        raise unknown("stage", model, GLSL_STAGES, Source(name_of(path)).at(0))
    endings = (path.suffix.lower(), Path(path.stem).suffix.lower())
    named = next((ending for ending in endings if ending in GLSL_STAGES.values()), None)
    if named and model and GLSL_STAGES[model] != named:
        raise error_in(path, f"--entry asks for the stage {model}, but the file's name says {named}")
    if stage := named or GLSL_STAGES.get(model):
        return stage
    raise error_in(
        path,
        f"the name must say the stage, as {path.stem}.frag{path.suffix} does, or else --entry {name}:Fragment; "
        f"the stages are {', '.join(f'{each} ({ending})' for each, ending in GLSL_STAGES.items())}",
    )
