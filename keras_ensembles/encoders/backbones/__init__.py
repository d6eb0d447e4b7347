"""Finds, builds and runs the pre-trained networks for images.

Each family's module has `features(images, weights)`, which returns pooled features at several
depths, with the deepest last. The widths and the numbers of blocks are inferred from the weights.
"""
