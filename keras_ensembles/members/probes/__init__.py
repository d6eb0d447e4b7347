"""Members that are solved in closed form: a file per kind. A recipe names those it has."""
