"""Compiles OpenCL C with clang and llvm-spirv."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from nirsat.engine.read.sources.build import Build, Compiled
from nirsat.engine.read.sources.funnel_shifts import INTRINSIC, with_defined_shifts
from nirsat.engine.read.sources.tools import Rejected, error_in, run_tool, written
from nirsat.engine.read.spirv.binary import HEADER_WORDS, decode
from nirsat.engine.support.errors import Source, unknown
from nirsat.engine.support.files import name_of

_LLVM_VERSIONS = range(30, 10, -1)
# clang claims these for every SPIR target. Without their macros, a source takes its portable branch.
_UNTRANSLATED = (
    "cl_amd_media_ops", "cl_amd_media_ops2", "cl_intel_device_side_avc_motion_estimation",
    "cl_arm_integer_dot_product_int8", "cl_arm_integer_dot_product_accumulate_int8",
    "cl_arm_integer_dot_product_accumulate_int16", "cl_arm_integer_dot_product_accumulate_saturate_int8",
)  # fmt: skip
_CLANG_OPTIONS = (
    "-x", "cl", "-cl-std=CL2.0", "-Xclang", "-finclude-default-header", "-O2", "-gline-tables-only",
    "-fno-vectorize", "-fno-slp-vectorize",
    "-fgnu89-inline",  # C99 leaves an `inline` function undefined wherever the optimiser does not inline it
    "-w",  # warnings would show only beside an error, and bury it
    "-Xclang", "-cl-ext=" + ",".join(f"-{name}" for name in _UNTRANSLATED),
)  # fmt: skip
# The extensions that the reader knows, of those that llvm-spirv has since version 15.
_EXTENSIONS = (
    "SPV_KHR_integer_dot_product", "SPV_KHR_bit_instructions", "SPV_KHR_subgroup_rotate", "SPV_KHR_expect_assume",
    "SPV_KHR_linkonce_odr", "SPV_EXT_shader_atomic_float_add", "SPV_EXT_shader_atomic_float_min_max",
    "SPV_INTEL_subgroups",
)  # fmt: skip
_TRANSLATOR_OPTION = "--spirv-"

# In LLVM's text, a function ends at the first brace that starts a line.
_SYMBOL = r'@("[^"]*"|[-\w$.]+)'
_FUNCTION = re.compile(rf"^define ([^@\n]*){_SYMBOL}.*?^\}}$", re.MULTILINE | re.DOTALL)


def compile_kernels(path: Path, build: Build, entry: str | None, scratch: Path) -> Compiled:
    """LLVM's optimiser makes what SPIR-V cannot say, such as a 2-bit `switch (x & 3)`.

    The other kernels of the file are then still optimised, and only the one that has it is not.
    """
    llvm = _Llvm(path, build, scratch)
    try:
        return Compiled(llvm.whole())
    except _Untranslatable:
        pass
    try:
        return Compiled(llvm.only(entry), is_whole=False)
    except _Untranslatable as failure:
        module = llvm.only(entry, "-O0")
        reason = " ".join(failure.message.splitlines()[:2])
        warning = f"{name_of(path)}: {entry or 'the kernel'} is compiled at -O0, since when it is optimised, {reason}"
        return Compiled(module, (warning,), is_whole=False)


class _Untranslatable(Rejected):
    pass


class _Llvm:
    def __init__(self, path: Path, build: Build, scratch: Path) -> None:
        self.path, self.scratch = path, scratch
        version, clang, translator = _installed(path)
        self.clang, self.translator = [clang, "-target", "spir64", "-emit-llvm"], [translator]
        if version in (15, 16):  # their translators need typed pointers
            self.clang += ["-Xclang", "-no-opaque-pointers"]
        if version is None or version >= 15:
            self.translator.append("--spirv-ext=" + ",".join(f"+{name}" for name in _EXTENSIONS))
        self.options = [*_CLANG_OPTIONS, *build.define_words()]
        self.options += [f"-I{Path(folder).absolute()}" for folder in build.includes]
        for word in build.options:
            (self.translator if word.startswith(_TRANSLATOR_OPTION) else self.options).append(word)

    def compiled(self, *more: str) -> Path:
        result = self.scratch / "kernels.bc"
        command: list[str | Path] = [*self.clang, *self.options, *more, "-o", result, self.path.absolute()]
        try:
            run_tool(self.path, command)
        except Rejected as failure:
            if "undeclared identifier 'intel_sub_group" not in failure.message:
                raise
            # clang's own table of built-ins lacks Intel's. Its full header has them, and is slow to parse.
            run_tool(self.path, [*command, "-cl-no-stdinc"])
        return result

    def translated(self, bitcode: Path) -> bytes:
        module = self.scratch / "module.spv"
        try:
            run_tool(self.path, [*self.translator, bitcode, "-o", module])
        except Rejected as failure:
            raise _Untranslatable(failure.message, failure.place) from None
        return _without_debug_set(written(self.path, module), Source(name_of(self.path)))

    def whole(self) -> bytes:
        bitcode = self.compiled("-c")
        if INTRINSIC.encode() in written(self.path, bitcode):
            text = self._disassembled(bitcode)
            if (mended := with_defined_shifts(text)) != text:
                bitcode = self._assembled(mended)
        return self.translated(bitcode)

    def only(self, entry: str | None, *more: str) -> bytes:
        """The module of one function and of what it calls, which are compiled just as in the whole file."""
        text = written(self.path, self.compiled("-S", *more)).decode("latin-1")
        part = _reached_from(self._chosen(entry, text), text)
        return self.translated(self._assembled(with_defined_shifts(part)))

    def _disassembled(self, bitcode: Path) -> str:
        """With the user's options, since they may name another target."""
        text = self.scratch / "kernels.ll"
        as_it_is = ("-Xclang", "-disable-llvm-passes", "-S", "-x", "ir")
        run_tool(self.path, [*self.clang, *self.options, *as_it_is, bitcode, "-o", text])
        return written(self.path, text).decode("latin-1")

    def _assembled(self, text: str) -> Path:
        source, bitcode = self.scratch / "edited.ll", self.scratch / "edited.bc"
        source.write_bytes(text.encode("latin-1"))
        targets = [f"--target={each}" for each in re.findall(r'^target triple = "(.*)"', text, re.MULTILINE)]
        run_tool(self.path, [*self.clang, *targets, "-c", source, "-o", bitcode])
        return bitcode

    def _chosen(self, entry: str | None, text: str) -> str:
        functions = {found[2]: found[1] for found in _FUNCTION.finditer(text) if "internal" not in found[1]}
        kernels = [name for name, kind in functions.items() if "spir_kernel" in kind] or [*functions]
        if entry is None and len(kernels) != 1:
            message = (
                f"the file has {len(kernels)} entry points; choose one with --entry: {', '.join(kernels)}"
            )
            raise error_in(self.path, message)
        name = kernels[0] if entry is None else entry.partition(":")[0]
        if name not in functions:
            raise unknown("entry point", name, functions, Source(name_of(self.path)).at(0))
        return name


def _without_debug_set(module: bytes, source: Source) -> bytes:
    """llvm-spirv writes it so that SPIRV-Tools refuse the module. The lines are in `OpLine`, which stays."""
    kept, debug_set = bytearray(module[: 4 * HEADER_WORDS]), None
    instructions = decode(module, source)
    ends = [*(each.position for each in instructions[1:]), len(module) // 4]
    for each, end in zip(instructions, ends, strict=True):
        if each.name == "OpExtInstImport" and each.string(0) == "OpenCL.DebugInfo.100":
            debug_set = each.result
        elif each.name != "OpExtInst" or each[0] != debug_set:
            kept += module[4 * each.position : 4 * end]
    return bytes(kept)


def _reached_from(entry: str, text: str) -> str:
    """LLVM's text without the functions that neither `entry` nor a variable needs."""
    bodies = {found[2]: found[0] for found in _FUNCTION.finditer(text)}
    waiting, reached = [entry, *re.findall(_SYMBOL, _FUNCTION.sub("", text))], set()
    while waiting:
        if (name := waiting.pop()) in bodies and name not in reached:
            reached.add(name)
            waiting += re.findall(_SYMBOL, bodies[name])
    return _FUNCTION.sub(lambda found: found[0] if found[2] in reached else "", text)


def _installed(path: Path) -> tuple[int | None, str, str]:
    """llvm-spirv only reads the bitcode of a clang of its own version."""
    for version in (*_LLVM_VERSIONS, None):
        suffix = f"-{version}" if version else ""
        if (clang := shutil.which(f"clang{suffix}")) and (translator := shutil.which(f"llvm-spirv{suffix}")):
            return version, clang, translator
    raise error_in(
        path, "to read OpenCL C, install clang and llvm-spirv of one version (Debian: clang-15 llvm-spirv-15)"
    )
