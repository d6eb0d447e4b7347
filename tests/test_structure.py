import ast
import graphlib

import samples

PACKAGE = samples.ROOT / "keras_ensembles"
# A module may import from its own folder and from those on earlier lines.
LAYERS = [
    {"aliases", "errors", "ownership", "paired_test"},
    {"files", "spreadsheets", "config"},
    {"engine"},
    {"layers"},
    {"data"},
    {"targets"},
    {"encoders"},
    {"prediction"},
    {"storage"},
    {"members"},
    {"evaluation", "exports", "report"},
    {"explanation", "monitoring"},
    {"execution"},
    {"planning"},
    {"selection"},
    {"fitting"},
    {"decomposition", "distillation"},
    {"api", "web"},
    {"study"},
    {"cli"},
    {"__init__", "__main__"},
]
# `Ensemble.serve` starts the server, and the labelling page uses the interface.
SIDEWAYS = {("api", "web"), ("web", "api")}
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
                is_lower = RANK[name[1]] < RANK[part] or (part, name[1]) in SIDEWAYS
                assert name[1] == part or is_lower, (path, name)
            if part == "config":
                assert name[0] not in ("tensorflow", "keras"), (path, name)


def test_no_modules_import_each_other():
    """Imports inside functions and for type checking count too."""
    trees = {
        ".".join(x.relative_to(PACKAGE.parent).with_suffix("").parts): y for x, _, y in modules()
    }
    graph = {
        module: {".".join(name[:end]) for name in imported(nodes) for end in range(2, 7)}
        & set(trees)
        for module, nodes in trees.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(trees)


def test_only_the_commands_print_or_read_flags():
    for path, part, nodes in modules():
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        names |= {name[0] for name in imported(nodes)}
        assert part == "cli" or not names & {"print", "absl"}, path


def names_by_file():
    for path, _, nodes in modules():
        names = {getattr(node, "attr", None) or getattr(node, "id", None) for node in nodes}
        yield path.relative_to(PACKAGE).as_posix(), names


def test_there_is_one_gradient_loop():
    taping = [name for name, names in names_by_file() if "GradientTape" in names]
    assert taping == ["members/networks/loop.py"]


def test_no_code_names_a_particular_input_kind_but_its_table():
    kinds = {"ImageInput", "TextInput", "DateInput", "CategoryInput"}
    assert [name for name, names in names_by_file() if names & kinds] == ["data/inputs/kinds.py"]


def test_only_the_migration_asks_for_a_format_version():
    asking = {
        path.name for path, *_ in modules() if '["format_version"]' in path.read_text("utf-8")
    }
    assert asking == {"files.py", "migrate.py"}


def test_the_pipeline_names_no_particular_target():
    for path, part, nodes in modules():
        for name in imported(nodes):
            particular = name[1:2] == ["targets"] and name[2] in (
                "anomaly",
                "classification",
                "regression",
                "multi_label",
            )
            assert part == "targets" or not particular, (path, name)
