"""Holds a module for each pre-trained network in `config.backbones.BACKBONES`.

Each has `features(images, weights)`, which returns pooled features at several depths, with the
deepest last. The widths and the numbers of blocks are inferred from the weights.
"""
