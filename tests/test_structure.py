import ast

import samples

PACKAGE = samples.ROOT / "keras_ensembles"
# A module may import from its own folder and from those on earlier lines.
LAYERS = [
    {"errors"},
    {"files", "spreadsheets", "config"},
    {"data", "models"},
    {"training"},
    {"inference"},
    {"runs"},
    {"decomposition", "report", "estimator"},
    {"study"},
    {"cli"},
    {"__init__", "__main__"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}


def modules():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        yield path, part, list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))


def imported(nodes):
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
            yield from (start + alias.name.split(".") for alias in node.names)


def test_imports_run_one_way():
    for path, part, nodes in modules():
        for name in imported(nodes):
            if name[0] == "keras_ensembles":
                assert name[1] == part or RANK[name[1]] < RANK[part], (path, name)
            assert part != "config" or name[0] not in ("tensorflow", "keras"), (path, name)


def test_only_the_commands_print_or_read_flags():
    for path, part, nodes in modules():
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        names |= {name[0] for name in imported(nodes)}
        assert part == "cli" or not names & {"print", "absl"}, path
