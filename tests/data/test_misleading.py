"""Tables that would give a wrong finding in silence, and exports that need a way in."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_egm as egm
from bayes_egm import InputError, families, read_table
from bayes_egm.cli.main import main
from bayes_egm.data import check_network, empty_cells
from bayes_egm.preparation import prepare


def items(low=1, high=5, num_rows=600, width=3, seed=0):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(num_rows, 1)) + rng.normal(size=(num_rows, width))
    values = np.round(latent * (high - low) / 5 + (low + high) / 2).clip(low, high).astype(int)
    return pd.DataFrame(values).add_prefix("q")


def with_codes(frame, codes, share=0.05):
    rng = np.random.default_rng(1)
    return frame.mask(rng.random(frame.shape) < share, rng.choice(codes, frame.shape))


def assumptions(data, **options):
    return prepare(read_table(data, **options), families.ordinal, "keep").assumptions


def notices(data, **options):
    return " ".join(check_network(read_table(data, **options)).notices)


@pytest.mark.parametrize(
    ("scale", "codes", "threshold"),
    [
        ((1, 5), [8], None),
        ((1, 5), [7, 8, 9], None),
        ((1, 5), [-1], None),
        ((1, 5), [77], 3),
        ((1, 5), [97], 3),
        ((1, 5), [8], 3),
        ((0, 3), [7, 9], 2),
        ((0, 10), [-9, 99], None),
    ],
)
def test_values_apart_from_the_scale_stop_the_reading(scale, codes, threshold):
    clean = items(*scale)
    frame, listed = with_codes(clean, codes), ",".join(map(str, codes))
    with pytest.raises(InputError, match=rf"codes={listed}\. .*values={listed}\. "):
        read_table(frame, threshold=threshold)
    as_gaps = read_table(frame, missing_codes=codes).values
    np.testing.assert_array_equal(as_gaps, clean.where(frame == clean))
    np.testing.assert_array_equal(read_table(frame, real_values=codes).values, frame)


def test_a_rare_code_shows_when_the_columns_are_taken_together():
    frame = pd.DataFrame(np.random.default_rng(0).binomial(3, 0.15, (300, 8))).add_prefix("q")
    frame.iloc[5] = 9
    with pytest.raises(InputError, match="missing-codes=9"):
        read_table(frame, threshold=1)


def test_a_real_value_apart_can_be_fitted():
    table = read_table(with_codes(items(), [9]), real_values=9)
    assert egm.fit("ordinal", table).space.values.max() == 8


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(0.2, 5), st.floats(0.3, 40), st.sampled_from([30, 300, 3000]), st.integers(0, 99))
def test_counts_with_a_long_tail_pass(shape, mean, num_rows, seed):
    counts = np.random.default_rng(seed).negative_binomial(
        shape, shape / (shape + mean), (num_rows, 4)
    )
    np.testing.assert_array_equal(read_table(counts).values, counts)


@pytest.mark.parametrize("scale", [[0, 25, 50, 75, 100], [-1, 1], [1, 3, 5], [0, 2, 3, 4]])
def test_a_scale_with_other_steps_passes(scale):
    values = np.random.default_rng(0).choice(scale, (500, 3))
    np.testing.assert_array_equal(read_table(values).values, values)


def test_a_label_for_no_answer_stops_the_reading_wherever_its_code_lies(tmp_path):
    frame = with_codes(items(), [6]).astype(float)
    labels = {name: {1: "Never", 5: "Always", 6: "Don’t know"} for name in frame}
    pytest.importorskip("pyreadstat").write_sav(
        frame, tmp_path / "a.sav", variable_value_labels=labels
    )
    with pytest.raises(InputError, match=r"has 'Don’t know'.*missing-codes=6"):
        read_table(tmp_path / "a.sav")
    assert np.nanmax(read_table(tmp_path / "a.sav", missing_codes=6).values) == 5
    assert read_table(tmp_path / "a.sav", real_values=6).values.max() == 6


def test_two_stata_codes_may_share_a_label(tmp_path):
    frame = items(1, 3)
    frame.to_stata(
        tmp_path / "a.dta", write_index=False, value_labels={"q1": {1: "low", 2: "low", 3: "high"}}
    )
    table = read_table(tmp_path / "a.dta")
    np.testing.assert_array_equal(table.values, frame)
    assert table.coding == {"q1": {"low (1)": 1, "low (2)": 2, "high (3)": 3}}


@pytest.mark.parametrize(("levels", "low", "high"), [(2, 4, 8), (2, 0, 4), (5, 17, 99)])
def test_totals_that_are_cut_off_stop_the_run(levels, low, high):
    rows = np.random.default_rng(0).integers(levels, size=(1000, 8))
    assert assumptions(rows)["no-cut-off"] == "holds"
    totals = rows.sum(axis=1)
    with pytest.raises(InputError, match="totals look cut off"):
        assumptions(rows[(low <= totals) & (totals <= high)])


def test_tight_clusters_of_totals_and_exclusive_answers_are_not_cut_off():
    rng = np.random.default_rng(0)
    rows = rng.binomial(10, np.repeat(rng.choice([0.05, 0.9], (500, 1)), 7, axis=1))
    rows[:, 0] = 10 - rows[:, 0]
    ticks = np.hstack([np.eye(4)[rng.integers(4, size=500), :3] for _ in range(3)])
    assert assumptions(rows)["no-cut-off"] == assumptions(ticks)["no-cut-off"] == "holds"


@pytest.mark.parametrize(
    ("name", "pattern", "options"),
    [("id", "{}", {}), ("id", "{}", {"exclude": "id"}), ("code", "P{}", {}), ("pp", "10{}", {})],
)
def test_ids_that_repeat_stop_the_run(name, pattern, options):
    frame = pd.concat([items(0, 1, 100)] * 2, ignore_index=True)
    once = frame.assign(**{name: [pattern.format(i) for i in range(200)]})
    twice = frame.assign(**{name: [pattern.format(i % 100) for i in range(200)]})
    assert "independent" not in assumptions(once, **options)
    with pytest.raises(InputError, match="100 values in 200 rows"):
        assumptions(twice, **options)


@pytest.mark.parametrize("verb", ["sample", "fit"])
@pytest.mark.parametrize("kind", ["correlation", "adjacency", "triangle"])
def test_a_square_matrix_is_refused_and_leaves_no_folder(tmp_path, capsys, verb, kind):
    matrix = items(width=4).corr()
    matrix = matrix if kind == "correlation" else (matrix > matrix.median(axis=None)) * 1
    (matrix.where(np.tri(4, dtype=bool)) if kind == "triangle" else matrix).to_csv(
        tmp_path / "m.csv"
    )
    assert main([verb, "ising", str(tmp_path / "m.csv"), "-o", str(tmp_path / "a" / "b")]) == 2
    assert "4 × 4 matrix" in capsys.readouterr().err
    assert not (tmp_path / "a").exists()


def test_a_column_that_is_nearly_constant_in_one_group_gets_a_notice():
    frame = items(0, 1).assign(site=["east", "west"] * 300)
    assert "Nearly" not in notices(frame, group="site")
    frame.loc[2::2, "q1"] = 0
    assert "column 'q1' in group 'east'" in notices(frame, group="site")


def test_a_qualtrics_export_reads_as_its_answers(tmp_path):
    frame = items(num_rows=50)
    export = frame.assign(Progress=100, ResponseId=[f"R_{i}" for i in range(50)])
    ids = ["QID1", "QID2", "QID3", "progress", "_recordId"]
    extra = [
        [f"How often,\nif ever, {name}?" for name in export],
        [f'{{"ImportId":"{i}"}}' for i in ids],
    ]
    pd.concat([pd.DataFrame(extra, columns=export.columns), export]).to_csv(
        tmp_path / "q.csv", index=False
    )
    for source in (tmp_path / "q.csv", pd.read_csv(tmp_path / "q.csv")):
        np.testing.assert_array_equal(read_table(source).values, frame)
    one_more = pd.concat([pd.DataFrame(extra[:1], columns=export.columns), export])[list(frame)]
    with pytest.raises(InputError, match="--skip-rows 1"):
        read_table(one_more)
    np.testing.assert_array_equal(read_table(one_more, skip_rows=1).values, frame)


@pytest.mark.parametrize("mark", ["1", "x"])
@pytest.mark.parametrize("family", ["ising", "ordinal"])
def test_tick_boxes(tmp_path, mark, family):
    frame = items(0, 1, 200)
    frame.iloc[[0, -1]] = 0
    frame.map(["", mark].__getitem__).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match="tick_boxes="):
        egm.fit(family, tmp_path / "t.csv")
    table = read_table(tmp_path / "t.csv", tick_boxes=True)
    np.testing.assert_array_equal(table.values, frame)
    fit = egm.fit(family, table, test=tmp_path / "t.csv")
    assert fit.test_log_likelihood == pytest.approx(fit.log_likelihood)


def test_reversing_yes_and_no_leaves_longer_scales_alone():
    frame = items().assign(smokes=items(1, 2, seed=1)["q0"])
    table = read_table(frame, order="2,1")
    np.testing.assert_array_equal(table.values, frame.assign(smokes=2 - frame["smokes"]))
    with pytest.raises(InputError, match="a list for each"):
        read_table(frame.assign(q0=frame["q0"].clip(1, 3)), order="2,1")


def test_a_group_may_be_spelt_na():
    frame = items(0, 1, 60)
    assert set(read_table(frame.assign(g=["NA", "EU"] * 30), group="g").groups) == {"NA", "EU"}
    frame["g"] = ["NA", "Europe"] * 30
    assert "--real-values 'NA'" in read_table(frame, group="g").notices[-1]
    assert set(read_table(frame, group="g", real_values="NA").groups) == {"NA", "Europe"}


def test_columns_never_answered_together_get_their_own_cause():
    frame = items(0, 1).astype(float)
    frame.loc[:299, "q0"] = frame.loc[300:, "q1"] = np.nan
    assert not empty_cells(read_table(frame))
    with pytest.warns(egm.UntrustedResultWarning, match="No row answers both.*'q0'–'q1'"):
        fit = egm.fit("ising", frame)
    assert "empty cell" not in " ".join(fit.notices + fit.problems)
    assert np.isnan(fit.edges["estimate"][0])


def test_simulated_words_mean_the_same_in_every_column():
    scale = ["never", "rarely", "often", "always"]
    frame = items(0, 3).assign(q2=lambda f: f["q2"].clip(1)).map(scale.__getitem__)
    fit = egm.fit("ordinal", read_table(frame, order=scale))
    rows = egm.simulate(fit, 5000)
    for name in frame:
        shares = [x[name].value_counts(normalize=True).sort_index() for x in (rows, frame)]
        pd.testing.assert_series_equal(
            *shares, atol=4.5 * (0.25 / 5000) ** 0.5, check_index_type=False
        )
