"""A file per pre-trained network, named in `config.backbones.BACKBONES`.

Each has `features(images, weights)`, which gives pooled features at several depths, the deepest
last. Widths and the numbers of blocks are read off the weights.
"""
