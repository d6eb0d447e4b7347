"""A file per recipe, named in `config.recipe.RECIPES`. Each has three functions.

`encoder` gives the kind of encoder and the options of its `fit`, `ensemble` the model and the
number of members unless the user names others, and `recipe` how one member is trained.
"""
