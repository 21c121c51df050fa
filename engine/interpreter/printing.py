"""What printf prints."""

from __future__ import annotations

import math
from collections.abc import Callable

from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.machine import Machine, Site
from nirsat.engine.interpreter.memory import Undefined
from nirsat.engine.interpreter.pointers import Codecs
from nirsat.engine.ir.flags import CONSTANT, GLOBAL
from nirsat.engine.ir.floats import decoder
from nirsat.engine.ir.integers import mask, signed
from nirsat.engine.ir.print_formats import BadFormat, Conversion, pieces_of
from nirsat.engine.ir.program import Program

_HEX_DIGITS = 13  # of a double's fraction


class Printer:
    def __init__(self, machine: Machine, program: Program, codecs: Codecs) -> None:
        self.machine, self.program, self.codecs = machine, program, codecs

    def operation(self, site: Site, event: Callable[..., Lanes]) -> Callable[..., Lanes]:
        """`event` is what `check` compares."""

        def argument(lanes: Lanes) -> Lanes:
            self.machine.invocation.to_print.append((site.width(0)[0], lanes))
            return event(lanes)

        def formatted() -> Lanes:
            self._print(site.number("fmt_idx"))
            return event()

        return argument if site.op == "print_argument" else formatted

    def _print(self, number: int) -> None:
        machine = self.machine
        arguments, machine.invocation.to_print = machine.invocation.to_print, []
        if not self.program.header.print_formats:  # NIR text need not state them
            return
        try:
            pieces = pieces_of(self.program, number, [(bits, len(lanes)) for bits, lanes in arguments])
        except BadFormat as error:
            raise Undefined(error.message) from None
        for piece in pieces:
            if isinstance(piece, str):
                text = piece.encode(errors="replace")
            else:
                bits, lanes = arguments.pop(0)
                text = b",".join(self._converted(piece, bits, lane) for lane in lanes)
            machine.spend(len(text))
            machine.printed += text

    def _converted(self, conversion: Conversion, bits: int, lane: int) -> bytes:
        if conversion.letter == "s":
            text = self._string(lane)[: conversion.precision]
        elif conversion.letter == "c":
            text = bytes([lane & 0xFF])
        elif conversion.letter == "p":
            text = hex(lane).encode()
        elif conversion.is_float:
            text = _float(conversion, decoder(bits)(lane)).encode()
        else:
            text = _integer(conversion, signed(lane, bits) if conversion.is_signed else lane).encode()
        return text.ljust(conversion.width) if "-" in conversion.flags else text.rjust(conversion.width)

    def _string(self, pointer: int) -> bytes:
        """OpenCL takes only literals, which lie in constant memory."""
        codec, text = self.codecs.of(CONSTANT), bytearray()
        memory, member = (CONSTANT, "offset") if codec.kind == "offset" else (GLOBAL, "address")
        start = codec.getter(member)((pointer,))
        while not text.endswith(b"\0"):
            self.machine.spend(1)
            found, offset = self.machine.find(((memory, 0), start + len(text)), 1)
            text += found.read(offset, 1)
        return bytes(text[:-1])


def _sign(conversion: Conversion, is_negative: bool) -> str:
    return "-" if is_negative else next((flag for flag in "+ " if flag in conversion.flags), "")


def _with_zeros(conversion: Conversion, prefix: str, digits: str) -> str:
    has_zeros = "0" in conversion.flags and "-" not in conversion.flags
    return prefix + digits.rjust(conversion.width - len(prefix) if has_zeros else 0, "0")


def _integer(conversion: Conversion, number: int) -> str:
    flags, _, precision, letter, bits = conversion
    number = signed(number & mask(bits), bits) if conversion.is_signed else number & mask(bits)
    digits = format(abs(number), "d" if letter in "diu" else letter).lstrip("0")
    digits = digits.rjust(1 if precision is None else precision, "0")
    prefix = _sign(conversion, number < 0) if conversion.is_signed else ""
    if "#" in flags and letter == "o" and not digits.startswith("0"):
        digits = f"0{digits}"
    elif "#" in flags and letter in "xX" and number:
        prefix = f"0{letter}"
    return _with_zeros(conversion, prefix, digits) if precision is None else prefix + digits


def _float(conversion: Conversion, number: float) -> str:
    flags, _, precision, letter, _ = conversion
    sign, has_point = _sign(conversion, math.copysign(1, number) < 0 and number == number), "#" in flags
    if not math.isfinite(number):
        text = f"{sign}{abs(number)}"
    elif letter in "aA":
        text = _with_zeros(conversion, f"{sign}0x", _hexadecimal(abs(number), precision, has_point))
    else:
        spelling = f"{'#' * has_point}.{6 if precision is None else precision}{letter}"
        text = _with_zeros(conversion, sign, format(abs(number), spelling))
    return text.upper() if letter.isupper() else text


def _hexadecimal(size: float, precision: int | None, has_point: bool) -> str:
    significand, exponent = size.hex().split("p")
    places = _HEX_DIGITS if precision is None else min(precision, _HEX_DIGITS)
    whole, fraction = divmod(round(float.fromhex(significand) * 16**places), 16**places)
    digits = f"{fraction:0{places}x}".rstrip("0").ljust(precision or 0, "0")
    return f"{whole:x}{'.' * (has_point or bool(digits))}{digits}p{exponent}"
