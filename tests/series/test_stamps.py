"""Diaries as apps export them: stamps, repeated prompts, merged cells and any order of rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_egm as egm
from bayes_egm import InputError, read_table
from bayes_egm.data.design import MOMENT

ZONE = "Europe/Amsterdam"


def diary(seed=0, hours=(9, 11, 13, 15, 17, 19), start="2024-03-27", num_days=8, jitter=20):
    """Three people, over a change of clock time. Column `tag` tells the rows apart."""
    rng = np.random.default_rng(seed)
    grid = [["ann", "bob", "cy"], range(num_days), range(len(hours))]
    frame = pd.MultiIndex.from_product(grid, names=["who", "day", "beep"]).to_frame(index=False)
    minutes = 60 * np.array(hours)[frame.beep] + rng.integers(-jitter, jitter + 1, len(frame))
    stamp = pd.Timestamp(start) + pd.to_timedelta(1440 * frame.day + minutes, "min")
    frame = frame.assign(stamp=stamp, tag=frame.index + 0.25, a=rng.integers(2, size=len(frame)))
    return frame[rng.random(len(frame)) > 0.2]


def true_pairs(frame):
    both = frame.merge(frame.assign(beep=frame.beep - 1), on=["who", "day", "beep"])
    return set(zip(both.tag_x, both.tag_y, strict=True))


def pairs(source, **study):
    table = read_table(source, columns="tag,a", subject="who", **study).drop_empty_rows()
    tags = dict(zip(table.design.columns[MOMENT], table.values[:, 0], strict=True))
    return {(tag, tags[moment + 1]) for moment, tag in tags.items() if moment + 1 in tags}


def zoned(form):
    return lambda stamps: stamps.dt.tz_localize(ZONE).dt.strftime(form)


def unix(stamps):
    return (stamps.dt.tz_localize(ZONE) - pd.Timestamp(0, tz="UTC")).dt.total_seconds().astype(int)


SPELLINGS = {
    **{
        form: zoned(form)
        for form in (
            *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d %H:%M %z", "%Y/%m/%d %H:%M"),
            *("%Y-%m-%d %H:%M:%S %Z", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M"),
            *("%d-%b-%y %H:%M", "%a %b %d %Y %H:%M:%S GMT%z", "%Y%m%d%H%M%S", "%Y%m%d%H%M"),
        )
    },
    "+02": lambda stamps: zoned("%Y-%m-%d %H:%M:%S%z")(stamps).str[:-2],
    "Z": lambda stamps: pd.to_datetime(unix(stamps), unit="s").dt.strftime(
        "%Y-%m-%dT%H:%M:00.000Z"
    ),
    "seconds": unix,
    "milliseconds": lambda stamps: 1000 * unix(stamps),
    "spreadsheet": lambda stamps: (stamps - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@settings(max_examples=4, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 999), st.sampled_from(["shuffled", "reversed"]), st.sampled_from(",;\t"))
def test_order_and_spelling_leave_the_pairs_alone(tmp_path_factory, spelling, seed, order, mark):
    frame, path = diary(seed), tmp_path_factory.getbasetemp() / "diary.csv"
    rows = frame.sample(frac=1, random_state=seed) if order == "shuffled" else frame[::-1]
    rows.assign(stamp=SPELLINGS[spelling](rows.stamp)).to_csv(path, sep=mark, index=False)
    assert pairs(path, time="stamp") == pairs(path, time="beep", day="day") == true_pairs(frame)


@pytest.mark.parametrize("hours", [(9, 21), (8, 22), (9, 15, 21), (18, 21, 24)])
def test_no_pair_spans_a_night_and_midnight_is_none(hours):
    frame = diary(hours=hours, num_days=20)
    assert pairs(frame, time="stamp") == true_pairs(frame)


def test_unix_stamps_from_the_other_side_of_the_world():
    frame = diary()
    assert pairs(frame.assign(stamp=unix(frame.stamp) - 11 * 3600), time="stamp") == true_pairs(
        frame
    )


@pytest.mark.parametrize("step", ["1D", "7D", "1h"])
def test_a_series_without_nights(step):
    stamps = pd.date_range("2024-10-26 21:00", periods=30, freq=step, tz=ZONE)
    frame = diary()[:30].assign(who="ann", day=0, beep=range(30), stamp=stamps)
    frame = frame.drop(frame.index[[9, 20]])
    assert pairs(frame, time="stamp") == true_pairs(frame)


def test_a_time_of_day_goes_with_a_column_of_days():
    frame = diary().assign(stamp=lambda rows: rows.stamp.dt.strftime("%H:%M"))
    assert pairs(frame[::-1], time="stamp", day="day") == true_pairs(frame)
    with pytest.raises(InputError, match="times of day beside --day"):
        pairs(frame, time="stamp")


def test_what_was_derived_is_said():
    frame = diary(jitter=0)
    nights = frame.groupby("who").day.nunique().sum() - 3
    missed = len(frame) - 3 - nights - len(true_pairs(frame))
    (notice,) = read_table(frame, columns="tag,a", subject="who", time="stamp").notices
    assert "interval is 2 hours" in notice.replace("120 minutes", "2 hours")
    assert f"{nights} were broken by a night and {missed} by another gap" in notice


def test_day_and_month_are_asked_about_only_if_no_date_tells():
    frame = diary(start="2024-03-01", hours=(21,))
    daily = frame.assign(day=0, beep=frame.day)
    for form, dates in (("%d/%m/%Y", "dmy"), ("%m/%d/%Y", "mdy")):
        rows = frame.assign(stamp=frame.stamp.dt.strftime(form))
        with pytest.raises(InputError, match="--dates dmy or --dates mdy"):
            pairs(rows, time="stamp")
        assert pairs(rows, time="stamp", dates=dates) == true_pairs(daily)
    dotted = frame.assign(stamp=frame.stamp.dt.strftime("%d.%m.%Y"))
    assert pairs(dotted, time="stamp") == true_pairs(daily)


@pytest.mark.parametrize(
    "form", ["%Y-%m-%dT00:00:00.000Z", "%Y-%m-%d 00:00:00+02", "%F 00:00 +0200"]
)
def test_dates_with_a_zone(form):
    frame = diary(hours=(12,))
    rows = frame.assign(stamp=frame.stamp.dt.strftime(form))
    assert pairs(rows, time="stamp") == true_pairs(frame.assign(day=0, beep=frame.day))


@pytest.mark.parametrize(
    ("form", "slip", "cause"),
    [
        ("%Y-%m-%d %H:%M", "3024-03-20 09:00", "needs whole numbers"),
        ("%Y-%m-%d %H:%M", "2024-02-30 09:00", "needs whole numbers"),
        ("%Y-%m-%d %H:%M", "09:00", "needs whole numbers"),
        ("%d/%m/%Y %H:%M", "03/29/2024 09:00", "other way round"),
    ],
)
def test_a_slip_in_a_stamp_is_named(form, slip, cause):
    frame = diary().reset_index(drop=True)
    frame["stamp"] = frame.stamp.dt.strftime(form).mask(frame.index == 5, slip)
    with pytest.raises(InputError, match=f"'stamp' has '{slip}' in row 5.*{cause}"):
        pairs(frame, time="stamp")


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M", "seconds"])
def test_stamps_that_contradict_the_order_of_the_file_are_asked_about(spelling):
    frame = diary().drop(columns=["day", "beep"])
    frame["stamp"] = SPELLINGS[spelling](frame.stamp)
    for options in ({}, {"exclude": "stamp"}, {"columns": "tag,a"}):
        with pytest.raises(InputError, match=r"'stamp'.*newest rows first.*--time"):
            read_table(frame[::-1], subject="who", **options)
    with pytest.raises(InputError, match=r"'stamp'.*would span a night.*--time"):
        read_table(frame, subject="who")
    assert read_table(frame, subject="who", exclude="stamp").num_rows == len(frame)


def test_days_that_run_backwards_are_asked_about_and_other_dates_are_not():
    frame = diary().drop(columns="stamp")
    frame["born"] = frame.who.map({"ann": "2001-05-01", "bob": "1999-01-01", "cy": "1980-07-07"})
    assert pairs(frame, day="day") >= true_pairs(frame)
    with pytest.raises(InputError, match=r"'day'.*newest rows first"):
        pairs(frame[::-1], day="day")


@pytest.mark.parametrize("study", [{"time": "stamp"}, {"time": "beep", "day": "day"}])
def test_a_prompt_that_repeats(study):
    frame = diary(jitter=0)
    again = frame[:9:3].assign(stamp=lambda rows: rows.stamp + pd.Timedelta(minutes=2))
    empty = again.assign(tag=np.nan, a=np.nan)
    expired = empty.assign(stamp=empty.stamp + pd.Timedelta(minutes=45))
    assert pairs(pd.concat([empty, frame, empty, expired]), **study) == true_pairs(frame)
    twice = pd.concat([frame, again.assign(tag=-again.tag)])
    with pytest.raises(InputError, match=r"3 prompts got answers more than once.*--repeats first"):
        pairs(twice, **study)
    assert pairs(twice, repeats="first", **study) == true_pairs(frame)
    latest = twice.drop_duplicates(["who", "day", "beep"], keep="last")
    assert pairs(twice, repeats="last", **study) == true_pairs(latest)


def test_numbers_of_prompts_and_days_are_no_nodes_and_no_answers():
    frame = diary().assign(date=lambda rows: rows.stamp.dt.strftime("%Y-%m-%d"))
    frame["tag"] = np.random.default_rng(0).normal(size=len(frame))
    both = pd.concat([frame[:3].assign(tag=np.nan, a=np.nan), frame])
    table = read_table(both, subject="who", time="stamp", nominal=())
    assert table.names == ("tag", "a") and table.num_rows == len(frame)


def test_a_subject_or_day_written_once_for_each_block():
    frame = diary()
    merged = frame.assign(
        who=frame.who.mask(frame.who.duplicated()), day=frame.day.mask(frame.day.diff() == 0)
    )
    assert pairs(merged, time="beep", day="day") == true_pairs(frame)
    with pytest.raises(InputError, match="rows with a missing value in column 'arm'"):
        rows = frame.drop(columns="stamp").assign(arm=frame.tag.mask(frame.day.diff() == 0) % 5)
        egm.fit(
            "mixed", read_table(rows, columns="tag,a", subject="who", day="day", covariates="arm")
        )


def test_new_rows_are_paired_by_the_interval_and_the_dates_of_the_model(tmp_path):
    frame = diary().assign(b=lambda rows: np.random.default_rng(1).integers(2, size=len(rows)))
    frame = frame[frame.who == "ann"][["stamp", "a", "b"]]
    spelled = frame.assign(stamp=frame.stamp.dt.strftime("%d/%m/%Y %H:%M"))
    egm.fit("ising", spelled, time="stamp").save(tmp_path)
    fit, rows = egm.load_fit(tmp_path), pd.DataFrame({"a": [0, 1], "b": 1})
    assert len(fit.log_prob(rows.assign(stamp=["02/05/2024 09:00", "02/05/2024 11:10"]))) == 1
    with pytest.raises(InputError, match="needs the row before"):
        fit.log_prob(rows.assign(stamp=["02/05/2024 09:00", "02/05/2024 13:00"]))
