"""Three numbers in registers."""

from volmotion.arrays import FloatArray
from volmotion.kernels.jit import f32, piece

Vector = tuple[f32, f32, f32]


@piece
def column(array: FloatArray, first: int, n: int) -> Vector:
    return array[first, n], array[first + 1, n], array[first + 2, n]


@piece
def dot(a: Vector, b: Vector) -> f32:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@piece
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@piece
def add(a: Vector, b: Vector, scale: f32) -> Vector:
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@piece
def solve(x: Vector, y: Vector, z: Vector, right: Vector) -> Vector:
    """How much of each of three vectors adds up to `right`."""
    yz = cross(y, z)
    scale = f32(1) / dot(x, yz)
    return scale * dot(yz, right), scale * dot(cross(z, x), right), scale * dot(cross(x, y), right)
