"""Builds one small program that holds a goal's pattern, and whose results show what becomes of it."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from nirsat.engine.generate.chains import Chains
from nirsat.engine.generate.frames import Frame, vector_type
from nirsat.engine.generate.goals import Goal, Unfit
from nirsat.engine.generate.roles import memories_of
from nirsat.engine.generate.textures import TextureOperands
from nirsat.engine.generate.types import chance
from nirsat.engine.generate.unknowns import Unknowns
from nirsat.engine.ir import flags
from nirsat.engine.ir.cfg import last_block, phi_after
from nirsat.engine.ir.closure import closure
from nirsat.engine.ir.derefs import cast, chain_of, type_of
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.interface import WORKGROUP_STAGES
from nirsat.engine.ir.ops import EITHER, MATCHED_IFS, PHI_NOTES, Op
from nirsat.engine.ir.program import Block, If, Index, Instr, Kind, Loop, Program, swizzle, undefined
from nirsat.engine.ir.textures import texture_instr
from nirsat.engine.ir.types import COUNTER, Array, Opaque, Type, Vector, length_of
from nirsat.engine.language import vocabulary
from nirsat.engine.language.branches import as_branch
from nirsat.engine.language.groups import members_of
from nirsat.engine.language.implied import DEMANDS
from nirsat.engine.language.instructions import applied
from nirsat.engine.language.statics import evaluate
from nirsat.engine.language.terms import Const, Node, Query, Sym, Term, Var

_IMAGE_NAMES = {"Buf": "Buffer", "2D-MSAA": "2DMS"}
_ACCESS_INDICES = {"access": 0, "dst_access": 0, "src_access": -1}  # with the deref that each is about
_DISPLACEMENTS = ("base", "offset", "imm")  # the indices that are taken to be added to an address
_MOST_IMAGES = 1024
_MEMORY_SIZE = 1024
_SCRATCH = 32, 16  # the shape of the one value that fills it
_MOST_TRIPS = 8


class Instantiation:
    def __init__(self, frame: Frame, goal: Goal, unknowns: Unknowns, modes: dict[Term, int]) -> None:
        self.frame, self.random, self.ops = frame, frame.random, frame.library.ops
        self.goal, self.unknowns = goal, unknowns
        self.chains = Chains(frame, goal, unknowns, modes, self._value)
        self.built = self.chains.built
        self._residues: dict[Term, tuple[int, int]] = {}  # a power of two, and what an input is modulo that
        # `check` fills an operand that is called `address` with pointers, which suit only global memory.
        self._is_misnamed = any(
            x.name == "address" for node in goal.nodes for x in self.ops[node.op].operands
        )
        self._floats = {
            operand
            for node in goal.nodes
            for operand, shape in zip(node.operands, self.ops[node.op].declared_shapes, strict=True)
            if shape.is_float
        }

    def program(self) -> Program:
        """Raises Unfit if a guard turns out not to hold."""
        for node in self.goal.nodes:
            self._provide(memories_of(self.ops[node.op]))
        try:
            members = members_of(self.goal.pattern)
            self._build_together(members)
            for term in (*(members or (self.goal.pattern,)), *self.goal.beside):
                self._show(term)
        except KeyError:
            raise Unfit("a number in its pattern depends on what is not built yet") from None
        program = self.frame.finish()
        for guard in self.goal.guards:
            with suppress(KeyError):  # only the rule's own run can tell
                if not evaluate(guard, self._answer):
                    raise Unfit("no types and variables were found for which its guards hold")
        return program

    def _build_together(self, members: list[Node]) -> None:
        """Their operands come first, so that nothing stands between them."""
        for member in members:
            self._value(member)
        statements, block = [self.built[member] for member in members], self.frame.block
        later = closure(statements, lambda instr: (x for x in block.instrs if instr in x.srcs))
        block.instrs.sort(key=later.__contains__)

    def _provide(self, memories: int) -> None:
        frame, header = self.frame, self.frame.program.header
        if memories == flags.SHARED:
            header.shared_size = _MEMORY_SIZE
        elif memories == flags.TASK_PAYLOAD:
            header.task_payload_size = _MEMORY_SIZE
        elif memories in (flags.PUSH_CONST, flags.UNIFORM, flags.CONSTANT):
            variable = frame.declare(memories, Array(Vector("uint", 32), 32, 4))
            if memories == flags.CONSTANT:
                variable.initializer = tuple((0x01030507 * (k + 1),) for k in range(32))
        elif memories and not memories & ~flags.TEMP and not header.scratch:
            header.scratch, zero = 4 * _SCRATCH[1], frame.constant(32, 0)
            frame.intrinsic("store_scratch", frame.input("before", *_SCRATCH), zero, wrmask=mask(_SCRATCH[1]))
            frame.afterwards.append(
                lambda: frame.observe(frame.intrinsic("load_scratch", zero, shape=_SCRATCH))
            )

    def _show(self, term: Term) -> None:
        frame = self.frame
        if isinstance(term, Node) and self.ops[term.op].asks_about_deref:
            self._access(term.operands[0])
        elif isinstance(term, Node) and self.ops[term.op].kind is Kind.DEREF:
            self._access(term)
        elif (value := self._value(term)).bits:
            frame.observe(value, isinstance(term, Node) and self.ops[term.op].gives_float)
        else:
            frame.observe(frame.constant(32, 1))  # shows whether the invocation goes on

    def _access(self, term: Term) -> None:
        frame = self.frame
        deref = self.chains.leaf(self.chains.deref(term, self.chains.any_type(term)))
        modes = deref.number("modes")
        if not isinstance(deref.type, Vector):
            zero, where = frame.constant(32, 0), frame.input("coord", 32, 4)
            frame.observe(
                frame.intrinsic(
                    "image_deref_load", deref, where, zero, zero, shape=(32, 4), dest_type="uint32"
                )
            )
        elif modes == flags.SHADER_OUT or (not modes & flags.READ_ONLY and chance(self.random, 40)):
            frame.store(deref, frame.input("value", deref.type.bits, deref.type.components))
        else:
            frame.observe(frame.load(deref))

    def _shape(self, term: Term) -> tuple[int, int]:
        shape = term.shape
        return (
            (int(self.unknowns.of(shape.bits)), int(self.unknowns.of(shape.components))) if shape else (0, 0)
        )

    def _value(self, term: Term) -> Instr:
        if term not in self.built:
            if isinstance(term, Const):
                self.built[term] = self._constant(term, int(evaluate(term.value, self._answer)))
            else:
                self.built[term] = self._input(term) if isinstance(term, Var) else self._operation(term)
        return self.built[term]

    def _constant(self, like: Term, number: int) -> Instr:
        bits, components = self._shape(like)
        return self.frame.constant(bits, *[number] * components)

    def _input(self, var: Var) -> Instr:
        frame, role = self.frame, self.unknowns.roles.get(var, "data")
        asked = (Query(name, (var,)) for name in ("zeros", "lowest", "highest", "is_constant"))
        bounds = {q.name: int(self.unknowns.lookup(q)) for q in asked if q in self.unknowns.values}
        is_uniform = self.unknowns.values.get(Query("is_uniform", (var,)))
        if is_uniform and role not in ("buffer", "image"):
            return self._argument(var) if role == "address" else self._uniform(var)
        if is_uniform == 0 and role == "image":
            return frame.iand(frame.input(var.name, *self._shape(var)), 1)
        if bounds.get("is_constant"):
            return self._constant(var, bounds.get("highest", self.random.randrange(8)))
        if not bounds and role in ("image", "level"):
            return self._constant(var, 0)
        if not bounds and role == "buffer":
            return self._buffer(var, frame.iand(frame.input(var.name, 32), 1) if is_uniform == 0 else None)
        if not bounds and role == "size":
            return self._constant(var, self.random.choice((4, 8, 1, 16)))
        if not bounds and role == "slot" and not chance(self.random, 30):
            return self._constant(var, self.random.choice((0, 0, 1)))
        value = frame.input(var.name, *self._shape(var), is_float=var in self._floats)
        if role == "address" and not any(self._is_named_address(node, var) for node in self.goal.nodes):
            with suppress(Unfit):  # a cast tells `check` that this must be a pointer
                if (value.bits, value.components) == frame.pointer_shape(flags.GLOBAL):
                    cast(frame, value, flags.GLOBAL, Vector("uint", 8))
        if role == "offset" and self._is_misnamed and value.bits > 1 and not chance(self.random, 25):
            value = frame.umin(value, 63)
        if role in ("lane", "slot") and value.bits > 1:
            value = frame.iand(value, 3 if role == "lane" else 1)
        if bounds.get("zeros"):
            value = frame.iand(value, ~bounds["zeros"])
        if bounds.get("lowest") and value.bits > 1:
            value = frame.umax(value, bounds["lowest"])
        if bounds.get("highest", mask(value.bits)) < mask(value.bits):
            value = frame.alu("umin" if value.bits > 1 else "iand", value, bounds["highest"])
        return value

    def _argument(self, var: Var) -> Instr:
        frame = self.frame
        if frame.in_kernel:
            raise Unfit("a kernel's arguments are taken")
        self._provide(flags.PUSH_CONST)
        return frame.intrinsic("load_push_constant", frame.constant(32, 0), shape=self._shape(var))

    def _uniform(self, var: Var) -> Instr:
        """A small number that differs between workgroups."""
        frame, (bits, components) = self.frame, self._shape(var)
        if frame.program.stage not in WORKGROUP_STAGES or bits == 1:
            return self._constant(var, 0)
        group = frame.swizzle(frame.intrinsic("load_workgroup_id", shape=(32, 3)), 0)
        return frame.shaped(frame.resize(frame.iand(group, 3), bits), bits, components)

    def _buffer(self, var: Var, element: Instr | None) -> Instr:
        users = (self.ops[node.op] for node in self.goal.nodes if var in node.operands)
        mode = flags.UBO if any(memories_of(op) == flags.UBO for op in users) else flags.SSBO
        bits, components = self._shape(var)
        if (bits, components + 1) != self.frame.pointer_shape(mode):
            raise Unfit("its buffer's index does not fit the address format")
        return self.frame.emit(swizzle(self.frame.descriptor(mode, element), *range(components)))

    def _is_named_address(self, node: Node, var: Var) -> bool:
        pairs = zip(self.ops[node.op].operands, node.operands, strict=True)
        return any(operand.name == "address" and term == var for operand, term in pairs)

    def _operation(self, node: Node) -> Instr:
        op, frame = self.ops[node.op], self.frame
        if op.asks_about_deref:
            return self.chains.deref(node.operands[0], self.chains.any_type(node.operands[0]))
        indices = {name: self.unknowns.of(value) for name, value in node.indices}
        if node.op in MATCHED_IFS:
            return self._branch(node)
        if node.op == EITHER:
            return self._either(node)
        if node.op in PHI_NOTES:
            return self._counter(node, indices)
        if op.optional:
            return self._texture(node, op, indices)
        if op.kind is Kind.INTRINSIC:
            self._align(node, op, indices)
        srcs, pointee = [], None
        for term in node.operands:
            if term.shape:
                srcs.append(self._value(term))
            else:
                pointee = pointee or self._pointee(node, op, term, indices)
                srcs.append(self.chains.deref(term, pointee, is_whole="payload" in op.name))
        if "image_dim" in indices and not op.deref_sources:
            number = int(indices.get("range_base", 0)) + sum(srcs[0].values[:1]) % _MOST_IMAGES
            type_ = _image_type(indices)
            frame.declare(flags.IMAGE, type_ if srcs[0].values else Array(type_, 2)).binding = number
        for name, position in _ACCESS_INDICES.items():
            if name in indices:
                modes = (
                    srcs[op.deref_sources[position]].number("modes") if op.deref_sources else memories_of(op)
                )
                indices[name] = int(indices[name]) & ~sum(x for x, where in DEMANDS.items() if modes & ~where)
        return frame.emit(applied(op, srcs, self._shape(node), indices))

    def _texture(self, node: Node, op: Op, indices: dict[str, Index]) -> Instr:
        operands = TextureOperands(self.frame, node, op, indices)

        def deref(name: str, type_: Type) -> Instr:
            wrapped = operands.terms[name]
            assert isinstance(wrapped, Node)
            return self.chains.deref(wrapped.operands[0], type_)

        sources = operands.sources(lambda name: self._value(operands.terms[name]), deref)
        return self.frame.emit(texture_instr(op, sources, self._shape(node), indices))

    def _align(self, access: Node, op: Op, indices: dict[str, Index]) -> None:
        """Where its address is a sum, builds the addends so that it keeps its promise, or an atomic's duty."""
        multiple, wanted = int(indices.get("align_mul", 1)), int(indices.get("align_offset", 0))
        data = access if op.value_source is None else access.operands[op.value_source]
        is_atomic = int(indices.get("access", 0)) & flags.ATOMIC or any(
            x.is_atomic for x in op.summary.touches
        )
        may_assume = "align_mul" not in indices and not chance(self.random, 25)  # its meaning may promise it
        if (is_atomic or may_assume) and (size := self._shape(data)[0] // 8) > multiple:
            multiple, wanted = size, 0
        addends = [x for x in access.operands if x.shape and self.unknowns.roles[x] in ("address", "offset")]
        for term in addends:
            if isinstance(term, Node) and term.op in ("iadd", "u2u64", "i2i64"):
                addends += term.operands
        known = [self._value(term).values[0] for term in addends if isinstance(term, Const)]
        known += [int(indices[name]) for name in _DISPLACEMENTS if name in indices]
        if access.turn > 1 and "align_mul" in indices and (settled := self._residues.keys() & addends):
            # An earlier statement has chosen the address, so this one promises what is true of that.
            modulus, residue = self._residues[settled.pop()]
            indices["align_mul"] = multiple = min(multiple, modulus)
            indices["align_offset"] = (residue + sum(known)) % multiple
            return
        # Half of the time it is no better aligned than it says.
        past = (wanted - sum(known)) % multiple + multiple * self.random.randrange(2)
        self._residues |= {
            term: (multiple, past) for term in addends if isinstance(term, Var) and access.turn
        }
        for term in addends if multiple > 1 else ():
            if isinstance(term, Var) and term not in self.built:
                frame, value = self.frame, self._value(term)
                padding = value.components - 1
                value = frame.iand(value, frame.constant(value.bits, -multiple, *[-1] * padding))
                if past:
                    value = frame.iadd(value, frame.constant(value.bits, past, *[0] * padding))
                self.built[term], past = value, 0

    def _pointee(self, node: Node, op: Op, deref: Term, indices: dict[str, Index]) -> Type:
        if "image_dim" in indices:
            return _image_type(indices)
        if "memcpy" in op.name:
            return Array(Vector("uint", 32), 4)
        if "counter" in op.name:
            return COUNTER
        if "array_length" in op.name:
            return Array(self.chains.any_type(deref), 0)
        data = node if op.value_source is None else node.operands[op.value_source]
        if data.shape is None or "mode_is" in op.name:
            return self.chains.any_type(deref)
        return vector_type(*self._shape(data), is_float=op.gives_float)

    def _branch(self, node: Node) -> Instr:
        """What the arms need is computed before the branch, and their statements then move inside."""
        frame, (test, *values) = self.frame, map(self._value, node.operands)
        branch = If(test, [Block()], [Block()])
        for arm, matched, value in zip(
            (branch.then, branch.otherwise), as_branch(node).arms, values, strict=True
        ):
            if matched.steps:
                if value not in frame.block.instrs:
                    raise Unfit("its two arms hold the very same statement")
                frame.block.instrs.remove(value)
                last_block(arm).instrs.append(value)
        frame.add_construct(branch)
        return frame.emit(phi_after(branch, *values)) if node.shape else undefined(0, 0)

    def _either(self, node: Node) -> Instr:
        frame = self.frame
        values = [self._value(term) for term in node.operands]
        branch = If(frame.input("which", 1), [Block()], [Block()])
        for arm in branch.then, branch.otherwise:
            with frame.inside(arm):
                frame.observe(frame.constant(32, 1))  # or else the branch would become a select
        frame.add_construct(branch)
        return frame.emit(phi_after(branch, *values))

    def _counter(self, node: Node, indices: dict[str, Index]) -> Instr:
        frame, loop = self.frame, Loop([Block()])
        start, step, *limits = map(self._value, node.operands[1:])
        limit = (
            limits[0] if limits else frame.iadd(start, frame.imul(step, self.random.randrange(_MOST_TRIPS)))
        )
        before, leave = frame.block, Block([Instr(Kind.JUMP, "break", [])])
        with frame.inside(loop.body):
            counter = frame.loop_phi(start, before)
            following = frame.iadd(counter, step)
            tested = counter if indices.get("passes", 1) else following
            goes_on = frame.alu("ilt" if indices.get("is_signed") else "ult", tested, limit)
            frame.add_construct(If(goes_on, [Block()], [leave]))
            counter.srcs, counter.preds = [start, following], [before, frame.block]
        frame.add_construct(loop)
        self.built[node.operands[0]] = counter
        return counter

    def _answer(self, asked: Sym | Query) -> Any:
        """Raises KeyError for an analysis, which takes the facts to work out."""
        if asked in self.unknowns.values:
            return self.unknowns.lookup(asked)
        if isinstance(asked, Sym):
            return self.chains.handles[asked]
        sort, _, name = asked.name.partition(".")
        program = self.frame.program
        if sort == "shader":
            return vocabulary.SHADER[name].read(program, self.ops)
        if asked.name == "out_of_range":
            return int(any(map(_is_past_end, chain_of(self.built[asked.args[0]]))))  # type: ignore[index]
        if sort == "deref":
            (term,) = asked.args
            assert isinstance(term, Var | Node)
            return _of_deref(self.built[term], name)
        table = vocabulary.TABLES[sort]
        arguments = [evaluate(arg, self._answer) for arg in asked.args]  # type: ignore[arg-type]
        try:
            return table[name].read(*[program] * (sort == "var"), *arguments)
        except (AttributeError, IndexError):
            raise Unfit("no types and variables were found for which its guards hold") from None


def _of_deref(deref: Instr, name: str) -> object:
    return {
        "modes": deref.number("modes"),
        "type": type_of(deref),
        "var": chain_of(deref)[0].var,
        "is_variable": int(deref.op == "deref_var"),
        **({"stride": deref.number("ptr_stride")} if deref.op == "deref_cast" else {}),
    }[name]


def _is_past_end(deref: Instr) -> bool:
    if deref.op != "deref_array" or deref.srcs[1].kind is not Kind.CONST:
        return False
    return 0 < length_of(type_of(deref.srcs[0])) <= deref.srcs[1].values[0]


def _image_type(indices: dict[str, Index]) -> Opaque:
    dimension, is_array = str(indices["image_dim"]), indices.get("image_array") == "true"
    if is_array and dimension in ("3D", "Buf"):
        raise Unfit(f"there is no array image of dimension {dimension}")
    texel = str(indices.get("dest_type") or indices.get("src_type") or indices.get("atomic_op") or "u")
    prefix = "" if texel[0] == "f" else "i" if texel.startswith("int") else "u"
    return Opaque(f"{prefix}image{_IMAGE_NAMES.get(dimension, dimension)}{'Array' * is_array}")
