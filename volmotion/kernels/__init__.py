"""Numba loops on bare float32 arrays. Images are (z, y, x), fields (z, y, x, 3); 2D is 3D with one slice."""
