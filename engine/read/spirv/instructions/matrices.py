"""Products, determinants and inverses of vectors and matrices."""

from __future__ import annotations

from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.program import Instr
from nirsat.engine.ir.refusal import Refusal
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Handler, Table, Value, as_list, as_ssa

HANDLERS: Table[Handler] = Table()

Columns = list[Instr]


def columns(context: Context, id_: int) -> Columns:
    if context.type_of(id_).kind != "Matrix":
        raise Refusal("an operand must be a matrix")
    return [as_ssa(column) for column in as_list(context.value(id_))]


def dot(builder: Builder, a: Instr, b: Instr) -> Instr:
    return builder.alu(f"fdot{a.components}" if a.components > 1 else "fmul", a, b)


def transpose(builder: Builder, matrix: Columns) -> Columns:
    rows = range(matrix[0].components)
    return [builder.vector([builder.swizzle(column, row) for column in matrix]) for row in rows]


def _times_vector(builder: Builder, matrix: Columns, vector: Instr) -> Instr:
    terms = [(column, builder.swizzle(vector, k)) for k, column in enumerate(matrix)]
    total = builder.fmul(*terms.pop())
    for term in reversed(terms):
        is_exact = "exact" in builder.float_flags
        total = builder.fadd(builder.fmul(*term), total) if is_exact else builder.ffma(*term, total)
    return total


def determinant(builder: Builder, matrix: Columns) -> Instr:
    size = len(matrix)
    if any(column.components != size for column in matrix):
        raise Refusal("the matrix is not square")
    if size == 1:
        return matrix[0]
    if size == 2:
        return builder.fsub(*builder.lanes(builder.fmul(matrix[0], builder.swizzle(matrix[1], 1, 0))))
    if size == 3:
        return dot(builder, matrix[0], builder.alu("glsl::cross", matrix[1], matrix[2]))
    cofactors = [_cofactor(builder, matrix, 0, row) for row in range(size)]
    return dot(builder, matrix[0], builder.vector(cofactors))


def _cofactor(builder: Builder, matrix: Columns, column: int, row: int) -> Instr:
    rows = [k for k in range(len(matrix)) if k != row]
    minor = [builder.swizzle(other, *rows) for k, other in enumerate(matrix) if k != column]
    if (column + row) % 2 == 0:
        return determinant(builder, minor)
    if len(minor) == 1:
        return builder.fneg(minor[0])
    minor[-2], minor[-1] = minor[-1], minor[-2]  # which changes the sign for free
    return determinant(builder, minor)


def inverse(builder: Builder, matrix: Columns) -> Columns:
    size = len(matrix)
    scale = builder.frcp(determinant(builder, matrix))
    if size == 3:
        cofactors = [builder.alu("glsl::cross", matrix[(k + 1) % 3], matrix[(k + 2) % 3]) for k in range(3)]
    else:
        cofactors = [
            builder.vector([_cofactor(builder, matrix, c, r) for r in range(size)]) for c in range(size)
        ]
    return [builder.fmul(column, scale) for column in transpose(builder, cofactors)]


@HANDLERS("OpTranspose")
def _transpose(context: Context, instruction: Instruction) -> Value:
    return [*transpose(context.builder, columns(context, instruction[0]))]


@HANDLERS("OpMatrixTimesScalar")
def _scale(context: Context, instruction: Instruction) -> Value:
    return [context.builder.fmul(c, context.ssa(instruction[1])) for c in columns(context, instruction[0])]


@HANDLERS("OpOuterProduct")
def _outer_product(context: Context, instruction: Instruction) -> Value:
    column, row = context.first_ssas(instruction, 2)
    return [context.builder.fmul(column, lane) for lane in context.builder.lanes(row)]


@HANDLERS("OpVectorTimesMatrix")
def _vector_times_matrix(context: Context, instruction: Instruction) -> Value:
    builder, vector = context.builder, context.ssa(instruction[0])
    return builder.vector([dot(builder, vector, column) for column in columns(context, instruction[1])])


@HANDLERS("OpMatrixTimesVector")
def _matrix_times_vector(context: Context, instruction: Instruction) -> Value:
    return _times_vector(context.builder, columns(context, instruction[0]), context.ssa(instruction[1]))


@HANDLERS("OpMatrixTimesMatrix")
def _matrix_times_matrix(context: Context, instruction: Instruction) -> Value:
    left = columns(context, instruction[0])
    return [_times_vector(context.builder, left, column) for column in columns(context, instruction[1])]
