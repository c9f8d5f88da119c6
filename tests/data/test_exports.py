"""Files as pipelines and apps write them give the right values, in every reader of tables."""

import gzip

import numpy as np
import pandas as pd
import pytest

import bayes_egm as egm
from bayes_egm import InputError, read_table
from bayes_egm.cli.main import main
from bayes_egm.cli.node_file import read_node_file
from bayes_egm.data import File
from bayes_egm.data.coding import Coding
from bayes_egm.data.matrix import read_matrix
from bayes_egm.priors.pairs import Pairs

RNG = np.random.default_rng(0)
BITS = pd.DataFrame(RNG.integers(2, size=(48, 2)), columns=["worry", "ánimo"])
TAXA = pd.DataFrame(
    RNG.poisson(9, (7, 4)), [f"Otu{at:02}" for at in range(7)], [f"S{at}" for at in range(4)]
)
LINEAGE = "k__Bacteria; p__Firmicutes; c__Bacilli; o__Bacillales; f__; g__; s__"


@pytest.fixture
def saved(tmp_path):
    def save(content, separator=","):
        is_text = isinstance(content, str)
        text = content if is_text else content.to_csv(index=False, sep=separator)
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return tmp_path / "table.csv"

    return save


def beside_bits(cells):
    return BITS.assign(x=np.resize(cells, len(BITS)))


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize("samples", [list(TAXA), ["1", "2", "3", "4"]])
def test_an_otu_table_is_turned(saved, separator, samples):
    table = TAXA.set_axis(samples, axis=1).assign(taxonomy=LINEAGE).rename_axis("#OTU ID")
    path = saved("# Constructed from biom file\n" + table.to_csv(sep=separator))
    for source in (path, table, table.reset_index()):
        found = read_table(source)
        assert (found.names, list(found.rows)) == (tuple(TAXA.index), samples)
        np.testing.assert_array_equal(found.values, TAXA.T)
    assert read_table(path, columns="Otu03,Otu01").names == ("Otu03", "Otu01")
    np.testing.assert_array_equal(read_table(path, transpose=False).values, TAXA)


def test_no_sample_is_lost_for_its_decimal_commas_and_no_label_turns_a_table(saved):
    path = saved((TAXA + 0.5).rename_axis("#OTU ID").to_csv(sep=";", decimal=","))
    np.testing.assert_array_equal(read_table(path).values, TAXA.T + 0.5)
    path = saved(beside_bits(["OTU", "ASV"])[["x", *BITS]])
    np.testing.assert_array_equal(read_table(path).values, BITS)


def test_other_tables_of_taxa_are_asked_about(saved):
    for source in (saved(TAXA.to_csv()), TAXA, TAXA.reset_index(drop=True).assign(taxon=LINEAGE)):
        with pytest.raises(InputError, match=r"--transpose.*--no-transpose"):
            read_table(source)
        np.testing.assert_array_equal(read_table(source, transpose=True).values, TAXA.T)


def test_any_table_can_be_turned_with_its_design(saved, tmp_path):
    frame = beside_bits(["f", "m"])
    turned = saved(frame.T.add_prefix("p").to_csv())
    flags = ["--transpose", "--covariates", "x", "-o", str(tmp_path / "fit")]
    assert main(["fit", "ising", str(turned), *flags]) == 0
    wanted = egm.fit("ising", frame, covariates="x")
    pd.testing.assert_frame_equal(egm.load_fit(tmp_path / "fit").effects, wanted.effects)


AMOUNTS = [
    (["2.610", "884", "1.523", "950", "127"], [2610, 884, 1523, 950, 127]),
    (["2,610", "884", "1,523", "950", "127"], [2610, 884, 1523, 950, 127]),
    (["2,610.00", "884.50", "1,200,000"], [2610, 884.5, 1.2e6]),
    (["2.610,00", "884,50", "1.200.000"], [2610, 884.5, 1.2e6]),
    (["2.610", "0.884", "1.523"], [2.61, 0.884, 1.523]),
    (["2.610", "1.884", "1.523"], [2.61, 1.884, 1.523]),
    (["2.61", "884", "1.523"], [2.61, 884, 1.523]),
    (["$12,000", "$2,500", "$1,200"], [12000, 2500, 1200]),
    (["1.200 €", "80 €", "5"], [1200, 80, 5]),
    (["5.5 h", "7 h", "6.25 h"], [5.5, 7, 6.25]),
    (["5:30", "7:00", "10:45"], [5.5, 7, 10.75]),
    (["12%", "7,5%"], [12, 7.5]),
]


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize(("cells", "numbers"), AMOUNTS)
def test_written_amounts_are_numbers_in_every_role(saved, separator, cells, numbers):
    path, wanted = saved(beside_bits(cells), separator), np.resize(numbers, len(BITS))
    for role in ("weights", "covariates", "keep"):
        np.testing.assert_array_equal(read_table(path, **{role: "x"}).design.columns["x"], wanted)
    everything = [*{str(number) for number in numbers}]
    table = read_table(path, continuous="x", real_values=everything)
    np.testing.assert_array_equal(table.values[:, 2], wanted)
    np.testing.assert_array_equal(Coding(table.names, {}).read(path).values, table.values)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1.523", "884"], "'1.523' in line 2.*thousands"),
        (["2.610", "88"], "'2.610' in line 2.*thousands"),
        (["1,5", "2.5"], "'1,5' in line 2.*decimals"),
        (["1,5", "-", "2,5"], "'-' in line 3.*finite number"),
        (["23:30", "0:30"], "midnight"),
        ([f"{at} {unit}" for at in range(1, 9) for unit in ("h", "min")], "one unit"),
    ],
)
def test_an_amount_that_could_be_two_numbers_is_refused(saved, cells, cause):
    with pytest.raises(InputError, match=cause):
        read_table(saved(beside_bits(cells)), covariates="x")


def test_labels_with_digits_stay_labels():
    for cells in (["1st", "2nd"], ["18-24", "25-34"], ["1 child", "none", "more"]):
        assert set(read_table(beside_bits(cells), covariates="x").levels("x")) == set(cells)
    doses = beside_bits(["10 mg", "5 mg"])
    assert read_table(doses, covariates="x", nominal="x").levels("x") == ["10 mg", "5 mg"]
    assert read_table(doses, order="5 mg,10 mg").coding["x"] == {"5 mg": 0, "10 mg": 1}


@pytest.mark.parametrize("role", ["cluster", "strata", "subject", "day", "group", "keep"])
@pytest.mark.parametrize("ids", [["1.1", "1.10", "1.2"], ["07", "7"], [2**60, 2**60 + 1]])
def test_ids_are_text(saved, role, ids):
    frame = BITS.assign(x=np.repeat(ids, len(BITS) // len(ids)))
    for source in (frame, saved(frame)):
        assert read_table(source, **{role: "x"}).levels("x") == [*map(str, ids)]


def test_ids_that_a_spreadsheet_rounded_are_refused(saved):
    with pytest.raises(InputError, match="lost its last digits"):
        read_table(saved(beside_bits(["1.23457E+17", "1.23458E+17"])), cluster="x")


def test_new_rows_may_spell_a_name_otherwise():
    coding = Coding(("worry", "feel sad", "q1"), {})
    rows = pd.DataFrame({"Q1": [3], "feel.sad": [2], "Worry": [1]})
    assert coding.read(rows, partial=True).values.tolist() == [[1, 2, 3]]
    with pytest.raises(InputError, match="lack 'worry', and have 'wory'"):
        coding.read(rows.rename(columns={"Worry": "wory"}), partial=True)
    assert np.isnan(coding.read(rows.rename(columns={"Q1": "q11"}), partial=True).values[0, 2])


def test_an_order_that_parquet_lost_is_asked_for(tmp_path):
    frame = pd.DataFrame({"x": pd.Categorical([1, 2, 3] * 16, [3, 2, 1], ordered=True)})
    frame.to_parquet(tmp_path / "table.parquet")
    with pytest.raises(InputError, match=r"'x' was an ordered Categorical.*--order"):
        read_table(tmp_path / "table.parquet")
    found = read_table(tmp_path / "table.parquet", order="3,2,1")
    np.testing.assert_array_equal(found.values, read_table(frame).values)


SHORT = "a;b;c;d\n1;2,5;3;4\n1\n2;1,5\n2;0,5;1\n3\n1;1,5;1;1\n4;2\n"


def test_rows_may_end_at_their_last_answer(saved):
    wanted = pd.read_csv(saved(SHORT), sep=";", decimal=",")
    np.testing.assert_array_equal(read_table(saved(SHORT)).values, wanted)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SHORT.strip(), "Line 8.*cut short"),
        ("a,b,c\n1,0,1\n0,1,1\n0,1", "Line 4.*cut short"),
        (SHORT + "1;2;;\n", "Line 3 has 1 cell"),
        ("a b c\n1 0 1\n1 1\n0 1\n0 0 1\n1 1 1\n", "Line 3 has 2 cells"),
    ],
)
def test_other_short_rows_are_refused(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(saved(text))


@pytest.mark.parametrize(("low", "high"), [(0, 100), (1, 100), (-50, 50)])
def test_the_ends_of_a_slider_are_answers(low, high):
    rng = np.random.default_rng(0)
    values = rng.choice([*range(low + 3, high - 1), *[low, high] * 12], (600, 3))
    np.testing.assert_array_equal(read_table(values).values, values)
    with pytest.raises(InputError, match="missing-codes=999"):
        read_table(np.where(rng.random(values.shape) < 0.05, 999, values))


@pytest.mark.parametrize("labels", ["xyz", "NESW", ["no", "mild", "severe"]])
def test_a_label_among_others_is_no_yes_or_no(labels):
    table = read_table(beside_bits([*labels]), nominal=())
    assert table.kinds == {"x": "nominal"} and set(table.coding["x"]) == set(labels)


def test_simulated_labels_read_back(tmp_path):
    order = ["--", "-", "+", "+ +", "=1"]
    frame = pd.DataFrame(np.random.default_rng(0).choice(order, (90, 2)), columns=["a", "b"])
    fit = egm.fit("ordinal", read_table(frame, order=order))
    fit.save(tmp_path / "fit")
    path = tmp_path / "rows.csv"
    assert main(["simulate", str(tmp_path / "fit"), "-n", "50", "--labels", "-o", str(path)]) == 0
    wanted = egm.simulate(fit, 50, labels=True)
    np.testing.assert_array_equal(read_table(path, order=order).values, wanted.map(order.index))
    np.testing.assert_array_equal(fit.log_prob(path), fit.log_prob(wanted))


def text_form(change, encoding="utf-8"):
    return lambda frame, path: path.write_bytes(change(frame.to_csv(index=False)).encode(encoding))


def second_sheet(frame, path):
    with pd.ExcelWriter(path) as book:
        BITS.to_excel(book, sheet_name="Other")
        frame.to_excel(book, sheet_name="Mine", index=False, startrow=2, startcol=1)


FORMS = {
    "title.csv": (text_form("Sleep study, wave 2\n\n".__add__), {}),
    "footer.csv": (text_form(lambda text: text + "\nSource: our own survey\n"), {}),
    "trailing.csv": (text_form(lambda text: text.replace("\n", ",\n")), {}),
    "semicolons.csv": (text_form(lambda text: "\ufeff" + text.replace(",", ";")), {}),
    "colons.txt": (text_form(lambda text: text.replace(",", ":")), {"separator": ":"}),
    "windows.csv": (text_form(str, "cp1252"), {"encoding": "cp1252"}),
    "numbered.csv": (lambda frame, path: frame.to_csv(path), {}),
    "packed.csv.gz": (
        lambda x, path: path.write_bytes(gzip.compress(x.to_csv(index=False).encode())),
        {},
    ),
    "b3.xlsx": (second_sheet, {"sheet": "Mine"}),
    "table.parquet": (lambda frame, path: frame.to_parquet(path), {}),
    "table.dta": (lambda frame, path: frame.to_stata(path, write_index=False, version=118), {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_reader_takes_every_form(tmp_path, form):
    def file(frame):
        FORMS[form][0](frame, tmp_path / form)
        return File(tmp_path / form, **FORMS[form][1])

    names = ["worry", "ánimo", "mean"]
    rows = BITS.assign(mean=1 - BITS.worry)
    np.testing.assert_array_equal(read_table(file(rows)).values, rows)
    np.testing.assert_array_equal(Coding(tuple(names), {}).read(file(rows)).values, rows)
    nodes = file(pd.DataFrame({"node": names, "group": ["x", "y", "1.10"]}))
    assert read_node_file(nodes, names)[0] == {"worry": "x", "ánimo": "y", "mean": "1.10"}
    edges = pd.DataFrame({"source": names[:2], "target": "mean", "value": [0.25, 0.5]})
    assert Pairs("scale", names).values(file(edges))[0] == {1: 0.25, 2: 0.5}
    square = pd.DataFrame([[0, 0, 0.25], [0, 0, 0.5], [0.25, 0.5, 0]], names, names)
    for table in (square.reset_index(names="node"), square.reset_index(drop=True)):
        assert Pairs("scale", names).values(file(table))[0] == {0: 0, 1: 0.25, 2: 0.5}
        np.testing.assert_array_equal(read_matrix(file(table)), square)


def test_a_square_table_of_knowledge_with_a_blank_corner(saved, tmp_path):
    names = ["1.1", "1.10", "y"]
    square = pd.DataFrame([[None, 1, 0], [None, None, 1], [None] * 3], names, names)
    square.to_excel(tmp_path / "b3.xlsx", startrow=2, startcol=1)
    trailing = saved(square.to_csv().replace("\n", ",\n"))
    for source in (trailing, tmp_path / "b3.xlsx", pd.read_csv(trailing, dtype={0: str})):
        assert Pairs("required", names).marked(source).tolist() == [True, False, True]
    trailing.write_bytes(square.to_csv().encode("utf-16"))
    with pytest.raises(InputError, match=r"`required`.*not utf-8.*File\(path, encoding="):
        Pairs("required", names).marked(trailing)


def test_analyze_takes_the_flags_that_its_messages_name(tmp_path, capsys):
    egm.fit("ising", BITS).save(tmp_path)
    (tmp_path / "new.csv").write_bytes("ánimo\nyes\n".encode("cp1252"))
    command = ["analyze", str(tmp_path), "--predict", str(tmp_path / "new.csv")]
    assert main(command) == 2 and "--encoding cp1252" in capsys.readouterr().err
    assert main([*command, "--encoding", "cp1252"]) == 0
    assert set(pd.read_csv(tmp_path / "findings" / "predictions.csv").node) == {"worry"}


def test_a_cut_off_with_mixed_columns_gets_its_own_cause():
    frame = BITS.assign(x=np.random.default_rng(0).normal(size=len(BITS)))
    with pytest.raises(InputError, match="sum score, which the mixed family has not"):
        egm.fit("mixed", frame, min_total=2)
