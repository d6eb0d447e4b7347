"""Members that are solved in closed form: a file per kind, named in `kinds.SOLVERS`."""
