"""Codes, lists, dates, subjects and identifiers are told from plain numbers and categories."""

import numpy as np
import pandas as pd
import pytest
import samples

from keras_ensembles import InputError
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.schema import CATEGORY, DATE, NUMBER, TEXT
from keras_ensembles.data.tables.follow_up import follow_up_warnings
from keras_ensembles.data.tables.missing_codes import missing_codes
from keras_ensembles.data.unlabelled import read_chunks

ROWS = 120
TABLE = pd.DataFrame({"size": np.sin(np.arange(ROWS)).round(2), "label": ["no", "yes"] * 60})
GERMAN_MONTHS = ["Jan", "Feb", "Mär", "Apr", "Mai", "Jun", "Jul", "Aug", "Sep", "Okt", "Nov", "Dez"]
SCALE = [1, 2, 3, 4, 5] * 20


@pytest.fixture
def opened(tmp_path):
    def open_table(table, **settings):
        table.to_csv(tmp_path / "a.csv", index=False)
        return open_dataset(tmp_path / "a.csv", Settings(**settings))

    return open_table


def kind_of(dataset, name):
    return {column.name: column.kind for column in dataset.schema.columns}.get(name)


@pytest.mark.parametrize(
    ("ordinary", "others", "are_codes"),
    [
        (SCALE, [98, 99, 99], True),
        (SCALE, [-9, -8, -8, -8, 77, 88], True),
        (SCALE, [-1] * 5, True),
        (SCALE, [8, 9, 9, 9], True),
        ([0, 1] * 50, [9] * 4, True),
        (range(18, 90), [997, 998], True),
        (range(18, 90), [-7] * 3, True),
        (range(150, 200), [5000] * 3, True),
        (range(18, 90), [98, 99, 99], False),
        (range(150, 200), [5000], False),
        (range(1950, 2020), [0] * 9, False),
        ([1, 2, 4, 8, 16, 32] * 9, [64, 128] * 9, False),
        ([0, 1, 2] * 20, [-1, -2] * 5, False),
        ([1, 2] * 20, [-1, -2] * 5, False),
        (SCALE, [7] * 5, False),
        (np.repeat(range(6), [90, 50, 20, 8, 4, 2]), [9] * 3, False),
        (np.repeat(range(6), [90, 50, 20, 8, 4, 2]), [99] * 3, True),
        ([0, 0.01, 0.1, 1, 10] * 6, [100, 1000] * 6, False),
        (np.geomspace(1, 2e6, 50), [2e7] * 9, False),
        ([*range(7)] * 20, [-2, -6] * 9, False),
    ],
)
def test_a_value_that_repeats_far_from_the_rest_is_a_code(ordinary, others, are_codes):
    values = pd.Series([*ordinary, *others], dtype=float)
    assert set(missing_codes(values)) & set(values) == (set(others) if are_codes else set())


def test_codes_are_blank_among_inputs_and_asked_about_among_labels(opened):
    answers = [*SCALE, *[98, 99] * 10]
    assert opened(TABLE.assign(q=answers)).train.read_all()["q"].isna().sum() == 20
    table = TABLE.assign(label=[*answers[:-1], "NA"])
    with pytest.raises(InputError, match=samples.as_keywords("--unlabelled=98,99,na to skip")):
        opened(table)
    assert opened(table, unlabelled=["98", "99", "na"]).label_texts == tuple("12345")
    assert len(opened(table, unlabelled="na").label_texts) == 7


@pytest.mark.parametrize(
    ("separator", "options", "most", "order"),
    [
        (",", range(1, 10), 2, sorted),
        (",", range(1, 10), 2, list),
        (",", range(1, 5), 2, sorted),
        (",", range(1, 14), 4, sorted),
        (";", range(1, 7), 3, sorted),
        (" ", range(1, 7), 3, sorted),
        (", ", ["post", "phone", "app", "shop", "web", "fax"], 3, list),
    ],
)
def test_lists_of_ticked_boxes_are_texts(opened, separator, options, most, order):
    random = np.random.default_rng(0)
    ticks = (random.permutation(options)[: random.integers(1, most + 1)] for _ in range(ROWS))
    cells = [separator.join(map(str, order(row))) for row in ticks]
    assert kind_of(opened(TABLE.assign(x=cells)), "x") == TEXT


@pytest.mark.parametrize(("low", "high", "digits"), [(0, 1, 1), (1, 10, 1), (1, 4, 2), (0, 3, 1)])
def test_decimal_commas_are_no_lists(opened, low, high, digits):
    values = np.random.default_rng(0).uniform(low, high, ROWS).round(digits)
    dataset = opened(TABLE.assign(x=[f"{x:g}".replace(".", ",") for x in values]))
    np.testing.assert_array_equal(dataset.train.read_all()["x"], values)


@pytest.mark.parametrize(
    ("template", "kind"),
    [
        ("{shop}*{reference}", TEXT),
        ("POS {reference} {shop}", TEXT),
        ("CARD {reference} {shop} 12/03", TEXT),
        ("{reference}/{shop}", TEXT),
        ("{shop}{reference:x}", TEXT),
        ("{shop}_{row:03}", None),
        ("INV-{reference}", None),
        ("ann{reference}@{shop}.org", None),
    ],
)
def test_words_beside_a_reference_are_text(opened, template, kind):
    references = np.random.default_rng(0).integers(10**5, 10**6, ROWS).tolist()
    shops = ["KIOSK", "TRAMWAY", "LAUNDRY", "MUSEUM"] * 30
    cells = [template.format(shop=shops[n], reference=x, row=n) for n, x in enumerate(references)]
    assert kind_of(opened(TABLE.assign(x=cells)), "x") == kind


@pytest.mark.parametrize(
    "headers",
    [
        ["cm,"],
        ["How large is it?,Will you return?", "QID1,QID2"],
        ["1. Your size,2. Your choice", "[cm],[-]", "numeric,text"],
    ],
)
def test_further_header_rows_are_passed_over_in_training_and_predicting(tmp_path, headers):
    names, *lines = TABLE.to_csv(index=False).splitlines()
    (path := tmp_path / "a.csv").write_text("\n".join([names, *headers, *lines]))
    dataset = open_dataset(path, Settings())
    (chunk,) = read_chunks(path, dataset.schema)
    assert dataset.label_texts == ("no", "yes") and len(chunk.names) == ROWS
    assert chunk.rows["size"].tolist() == TABLE["size"].tolist()


def test_a_typo_in_the_first_row_is_no_header(opened):
    with pytest.raises(InputError, match="On line 2, 'big'"):
        opened(TABLE.assign(size=["big", *TABLE["size"][1:]]))


def ticks(unit):
    return lambda days: (days - pd.Timestamp(0)) // pd.Timedelta(1, unit)


@pytest.mark.parametrize(
    ("name", "step", "write"),
    [
        *(("x", "MS", form) for form in ("%b-%y", "%B %Y", "%y-%b", "%Y-%m", "%m/%Y", "%m.%Y")),
        *(("x", "MS", form) for form in ("%YM%m", "%Y%m", "%Y%m%d", "%Y%m%dT%H%M%S")),
        *(("x", "MS", ticks(unit)) for unit in ("s", "ms", "us", "ns")),
        ("createdAt", "1001s", ticks("s")),
        ("x", "QS", lambda days: days.to_period("Q")),
        ("x", "QS", lambda days: [f"Q{x.quarter} {x.year}" for x in days]),
        ("x", "MS", lambda days: [f"{GERMAN_MONTHS[x.month - 1]} {x.year}" for x in days]),
        ("x", "YS", lambda days: [f"{x.year}-{(x.year + 1) % 100:02}" for x in days]),
        *(("x", "MS", form) for form in ("%Y年%m月", "%Y年%m月%d日", "%Y_%m_%d")),
        ("month", "MS", "%m/%y"),
        ("x", "W-MON", "%G-W%V"),
        ("Order date", "D", lambda days: (days - pd.Timestamp("1899-12-30")).days),
        ("Year", "YS", "%Y"),
    ],
)
def test_dates_however_they_are_written(opened, name, step, write):
    days = pd.date_range("1998-01-01", periods=ROWS // 4, freq=step).repeat(4)
    table = TABLE.assign(**{name: days.strftime(write) if isinstance(write, str) else write(days)})
    for dataset in (opened(table), open_dataset(table, Settings())):
        assert kind_of(dataset, name) == DATE
        assert dataset.train.read_all()[name].tolist() == days.tolist()
    for later in (table[-1:], table[-1:].assign(**{name: str(days[-1])})):
        assert next(read_chunks(later, dataset.schema)).rows[name].tolist() == [days[-1]]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("revenue", 1_500_000_000 + np.arange(40) ** 4, NUMBER),
        ("time", 86_400 * np.arange(1, 31), NUMBER),
        ("price", 40_000 + np.arange(40) ** 2, NUMBER),
        ("year", 2020 - np.sqrt(np.arange(120)).astype(int), NUMBER),
        ("x", pd.date_range("2024-01-01", periods=60).strftime("%b-%d"), CATEGORY),
        ("x", [f"set {n}" for n in range(30, 45)], CATEGORY),
    ],
)
def test_other_values_are_no_dates(opened, name, cells, kind):
    assert kind_of(opened(TABLE.assign(**{name: np.resize(cells, ROWS)})), name) == kind


def growth():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"tree": np.arange(160) // 8 + 1, "week": np.arange(160) % 8})
    rates = random.normal(5, 2, 20)[table["tree"] - 1]
    return table.assign(label=(table["week"] * rates + random.normal(0, 1, 160)).round(1))


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: pd.concat([x, x.assign(label=x["label"] + 1)]),
        lambda x: x.sample(frac=0.8, random_state=0),
        lambda x: x.assign(tree=x["tree"].map("oak {}".format)),
        lambda x: x.assign(tree=x["tree"] ** 2 + 300, label=x["label"] > 3 + 5 * x["week"]),
        lambda x: x.assign(week=x["week"] + np.sin(x.index).round(2) / 4, plot=x["tree"] % 3),
    ],
)
def test_subjects_that_are_measured_again_are_asked_about(opened, change):
    with pytest.raises(InputError, match=samples.as_keywords("--group_column=tree")):
        opened(change(growth()))
    assert len(set(opened(change(growth()), group_column="tree").train.groups)) == 20


@pytest.mark.parametrize("effect", [np.sqrt, np.square, np.zeros_like, lambda x: np.sin(x / 3)])
def test_a_grid_of_two_quantities_has_no_subjects(opened, effect):
    table = growth()
    noise = np.random.default_rng(1).normal(0, 0.2, len(table))
    label = (effect(table["tree"]) + table["week"] + noise).round(2)
    assert opened(table.assign(label=label)).schema.names() == ("tree", "week")


def test_an_amount_that_is_mostly_zero_names_no_subjects(opened):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"porch": np.r_[np.zeros(300), np.arange(60) // 3 + 1]})
    table["label"] = random.normal(0, 5, 21)[table["porch"].astype(int)] + random.normal(size=360)
    assert opened(table).schema.names() == ("porch",)


@pytest.mark.parametrize(
    ("name", "spread", "is_input"),
    [
        ("pid", 10**5, False),
        ("Case number", 10**5, False),
        ("x", 400, False),
        ("paid", 10**5, True),
    ],
)
def test_identifiers_with_gaps_are_left_out(opened, name, spread, is_input):
    values = np.random.default_rng(0).choice(spread, ROWS, replace=False)
    assert (name in opened(TABLE.assign(**{name: values})).schema.names()) == is_input


@pytest.mark.parametrize(
    ("name", "label", "is_pointed_out"),
    [
        ("dtime", "label", True),
        ("OS_MONTHS", "label", True),
        ("FollowUpDays", "label", True),
        ("time", "DEATH_EVENT", True),
        ("time_to_relapse", "label", True),
        ("time", "label", False),
        ("time", "Status", False),
        ("time_to_work", "label", False),
        ("prothrombin time", "death", False),
    ],
)
def test_a_follow_up_time_is_pointed_out(opened, name, label, is_pointed_out):
    dataset = opened(TABLE.set_axis([name, label], axis=1), label_column=label)
    assert any("--ignore_columns=" in x for x in follow_up_warnings(dataset)) == is_pointed_out


@pytest.mark.parametrize("labels", [[0, 1], ["alive", "dead"]])
def test_a_time_beside_a_status_of_survival_is_pointed_out(opened, labels):
    table = pd.DataFrame({"time": TABLE["size"], "status": labels * 60})
    (warning,) = follow_up_warnings(opened(table, label_column="status"))
    assert "--ignore_columns=time" in warning
