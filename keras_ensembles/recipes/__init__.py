"""A file per recipe, named in `config.recipe.RECIPES`.

`encoder` gives the kind of encoder and the options of its `fit`. A recipe with networks has
`ensemble`, for their model and number unless the user names others, and `recipe`, for how one is
trained. One with members in closed form has `solved`, which names them. `hurried` may give other
settings for a short time limit.
"""
