import dataclasses
import re
from datetime import datetime
from html.parser import HTMLParser
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from edge_agent.training.options import TrainingOptions
from edge_agent.training.report.verdict import judge
from edge_agent.training.train import train
from tests.support.models import heating, table_of


class Report(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.source, self.tags, self.texts = (folder / "report.html").read_text(encoding="utf-8"), set(), []
        self.feed(self.source)
        self.texts = self.texts[self.texts.index(self.texts[0], 1) :]  # from the heading on
        self.text = " ".join(self.texts)

    def handle_starttag(self, name, attributes):
        self.tags.add(name)
        assert all(value.startswith("#") for key, value in attributes if key in ("src", "href"))

    def handle_data(self, text):
        self.texts.append(text)


def reported(folder, table, **options):
    training = train(table, TrainingOptions(**{"method": "linear", "effort": 0.05} | options), folder)
    return training, Report(folder)


def noise(rows, seed=1):
    return np.random.default_rng(seed).normal(size=rows)


def test_a_good_forecaster_has_its_verdict_figures_curves_and_ranking(tmp_path):
    table = table_of(hum=noise(900), **heating(900))
    training, report = reported(tmp_path, table, targets=("heat",), steps=5, method="bp", effort=0.3)
    [score] = training.trial.scores
    score = score.at_horizon
    assert report.texts[1] == f'heat: the model is useful, with {1 - score.error:.0%} less error than "no change".'
    assert f"50 s ahead it is off by {score.mae:.3g} on average" in report.text
    assert score.mae == pytest.approx(training.trial.scores[0].mae_by_step[-1])
    assert {f"{score.mae:.3g}", f"{score.rmse:.3g}", f"{score.r2:.3f}", f"{100 * score.mape:.3g}%"} <= {*report.texts}
    assert {"its 90% band", "measured", "no change", "linear", "--effort", "Training error by iteration"} <= {
        *report.texts
    }
    assert re.search(r"Input Effect load [\d.]+ hum", report.text)


def test_a_target_that_fails_comes_first(tmp_path):
    load = heating(1200)["load"]
    table = table_of(load=load, good=2 * load, hopeless=np.repeat(noise(24), 50))
    _, report = reported(tmp_path, table, targets=("good", "hopeless"))
    assert report.texts[1] == 'hopeless: the model does not beat "no change". Do not use it.'
    assert "good: the model is useful" in report.text


def test_a_few_lab_values_prove_nothing(tmp_path):
    load = heating(1200)["load"]
    table = table_of(load=load, acid=np.where(np.arange(1200) % 20, np.nan, load / 10))
    assert reported(tmp_path, table, targets=("acid",))[1].texts[1].startswith("acid: not proven")


def test_the_steps_add_up_and_the_source_is_named(tmp_path):
    table = dataclasses.replace(table_of(**heating(900)), source="/home/me/simulated-000.csv")
    _, report = reported(tmp_path, table, targets=("heat",), steps=5)
    *parts, whole = map(int, re.findall(r"\d+", re.search("were used for (.*?) A tried step", report.text)[1]))
    assert sum(parts) == whole == 900
    assert report.texts[1] == "Trained and judged on simulated data."
    assert "simulated-000.csv: 900 rows, one every 10 s" in report.text
    assert "/home" not in report.source


def test_the_worst_miss_is_dated_in_the_files_own_zone(tmp_path):
    columns = heating(900)
    columns["heat"][850] += 9
    table = dataclasses.replace(table_of(**columns), zone=ZoneInfo("Asia/Kolkata"))
    _, report = reported(tmp_path, table, targets=("heat",), steps=5)
    times = (datetime.fromtimestamp(table.times[row], table.zone) for row in (850, 855))  # the spike, or its echo
    assert any(f"The worst miss, at {time:%Y-%m-%d %H:%M:%S}" in report.texts for time in times)
    assert "Asia/Kolkata" in report.text


@pytest.mark.parametrize(
    ("columns", "options", "words"),
    [
        ({"heat": 40 + noise(2000)}, {"steps": 3}, "one fixed value would have done as well"),
        (heating(600), {"steps": 20}, "times its horizon"),
        (heating(900), {"steps": 5, "high": 90}, "is not proven at the limit"),
    ],
)
def test_no_verdict_is_green_without_evidence(tmp_path, columns, options, words):
    _, report = reported(tmp_path, table_of(**columns), targets=("heat",), **options)
    assert words in report.texts[1]
    assert 'class="verdict good"' not in report.source


def test_rows_that_are_already_hot_earn_no_credit(tmp_path):
    rows = np.arange(2000)
    heat = 40 + 30 * (np.random.default_rng(3).random(50) < 0.5).repeat(40) + 0.5 * np.sin(rows / 3)
    training, report = reported(tmp_path, table_of(heat=heat), targets=("heat",), steps=3, high=68)
    crossings = training.warnings[0].score.crossings
    assert crossings == (np.diff(1 * (heat[1703:] >= 68)) > 0).sum() > 0
    assert f"Warned of 0 of {crossings} crossing" in report.text
    assert 'class="verdict good"' not in report.source


def test_names_and_units_stay_text(tmp_path):
    target, other = "<b>主轴</b>", '"><script>alert(1)</script> حرارة'
    table = table_of(**dict(zip((target, other), heating(300).values(), strict=True)))
    _, report = reported(tmp_path, table, targets=(target,), steps=2, units={target: "<u>"}, select="grey", high=40)
    assert not report.tags & {"b", "u", "script"}
    assert {target, other, "<u>", "Grey relational grade"} <= {*report.texts}


@pytest.mark.parametrize("steps", [None, 3])
def test_constant_columns_give_a_report_without_nan(tmp_path, steps):
    _, report = reported(tmp_path, table_of(heat=np.zeros(100), load=np.ones(100)), targets=("heat",), steps=steps)
    assert "The target stood still" in report.text
    assert not re.search(r"\bnan\b|nanpx|[ML ]nan|\binf\b", report.source)


def test_it_stays_small_with_many_targets_and_rows(tmp_path):
    table = table_of(**{f"t{seed}": noise(5000, seed).cumsum() for seed in range(8)})
    _, report = reported(tmp_path, table, targets=table.names[:7], steps=2)
    assert all(f"t{seed}: " in report.text for seed in range(7))
    assert len(report.source) < 300_000


def test_the_verdict_holds_a_forecaster_against_the_built_in_one(tmp_path):
    training, report = reported(tmp_path, table_of(**heating(900)), targets=("heat",), steps=5)
    (builtin,) = training.builtin
    assert 0 < builtin.error != 1
    assert f"needs no training, is off by {builtin.at_horizon.mae:.3g}." in report.text
    (verdict,) = judge(dataclasses.replace(training, builtin=training.trial.scores))
    assert verdict.finding == "training gained nothing. Use the built-in forecaster."
