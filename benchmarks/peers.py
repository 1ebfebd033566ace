"""Registration tools to measure against. Each takes two volumes and returns a `Deformation`."""

from functools import partial

import numpy as np

import volmotion as vm
from volmotion.geometry.resample import resample

CONVEX_ADAM_VOXEL_MM = 2.0
ELASTIX_GRID_MM = 16.0


def convex_adam(fixed, moving):
    """At its defaults, which count in voxels and expect about 2 mm ones. Coarse scans keep their own."""
    import torch
    from convexAdam.convex_adam_MIND import convex_adam_pt

    step = max(CONVEX_ADAM_VOXEL_MM, fixed.grid.spacing_mm.min()) / fixed.grid.spacing_mm
    grid = fixed.grid.nodes(step)
    images = [torch.from_numpy(resample(v.array, v.grid, grid, extend=True)) for v in (fixed, moving)]
    voxels_zyx = convex_adam_pt(*images, dtype=torch.float32, device=torch.device("cpu"))
    return vm.Deformation(voxels_zyx[..., ::-1] @ grid.affine[:3, :3].T, grid, fixed.grid, moving.grid)


def elastix(fixed, moving):
    """The default B-spline map."""
    import tempfile

    import itk

    def to_itk(volume):
        image = itk.image_from_array(volume.array)
        image.SetSpacing(volume.grid.spacing_mm.tolist())
        image.SetOrigin(volume.grid.origin_mm.tolist())
        image.SetDirection(itk.matrix_from_array(np.ascontiguousarray(volume.grid.direction)))
        return image

    settings = itk.ParameterObject.New()
    settings.AddParameterMap(settings.GetDefaultParameterMap("bspline", 4, ELASTIX_GRID_MM))
    _, transform = itk.elastix_registration_method(to_itk(fixed), to_itk(moving), parameter_object=settings)
    with tempfile.TemporaryDirectory() as folder:
        field = itk.transformix_deformation_field(to_itk(moving), transform, output_directory=folder)
    return vm.Deformation.from_vectors(itk.array_from_image(field), fixed.grid)


METHODS = {
    "volmotion": vm.register,
    "demons": partial(vm.register, engine="demons"),
    "convexadam": convex_adam,
    "elastix": elastix,
    "ants": partial(vm.register, engine="ants"),
}
