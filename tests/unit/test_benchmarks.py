"""The arithmetic behind the benchmark's figures and verdicts."""

from dataclasses import asdict
from xml.etree import ElementTree

import pytest

from benchmarks import chart, work
from benchmarks.plan import Plan
from benchmarks.report import Report, percentile, trend


def test_the_drain_rate_leaves_out_the_start_and_the_tail():
    alone = [work.Stamp(n, 1) for n in range(200)]
    together = [work.Stamp(200 + n / 50, 2 - n % 2) for n in range(750)]
    stragglers = [work.Stamp(300 + n, 1) for n in range(50)]
    assert work.drain_rate(stragglers + together + alone) == pytest.approx(50)


@pytest.mark.parametrize("joins_at", [95, 100])
def test_no_rate_is_given_if_one_process_did_nearly_everything(joins_at):
    with pytest.raises(AssertionError, match="larger --scale"):
        work.drain_rate(work.Stamp(n, int(n >= joins_at)) for n in range(100))


def test_a_wrong_result_is_refused():
    work.checked(work.stamp(work.PAYLOAD))
    with pytest.raises(AssertionError, match="wrong result"):
        work.checked(work.stamp(work.PAYLOAD[1:]))


def test_subjects_take_turns_to_go_first():
    assert "".join(Plan(rounds=3, scale=1).interleaved("abc")) == "abcbcacab"


def test_a_percentile_is_a_value_that_was_seen():
    assert [percentile(range(200, 0, -1), percent) for percent in (50, 99, 100)] == [100, 198, 200]


def test_a_trend_shows_a_slow_leak_and_not_a_spike():
    spikes = [(at, 100 + 50 * (at > 85)) for at in range(91)]
    assert trend(spikes) == (100, 0)
    assert trend([(at, size + at / 45) for at, size in spikes]) == pytest.approx((101, 2))


def test_medians_decide_the_verdict_and_the_bars():
    report = Report()
    for peer, ours in [(100, 900), (110, 300), (90, 290)]:
        report.compare("Drain, jobs/s", "A & B", peer)
        report.compare("Drain, jobs/s", "jobseal", ours)
    report.target("Ratio", report.ratio("Drain, jobs/s", "A & B"), "at least", 4)

    assert not report.met
    assert [" ".join(line.split()) for line in report.lines()][1:] == [
        "jobseal 300 (290 to 900) 3.00x",
        "MISSED Ratio: 3 (at least 4)",
    ]
    svg = ElementTree.fromstring(chart.draw({"drain": asdict(report) | {"scale": 1, "hardware": "2 cores"}}))
    peer, ours = (float(svg.find(f".//*[@class='{kind}']").get("width")) for kind in ("peer", "ours"))
    assert ours / peer == pytest.approx(3, rel=0.01)
