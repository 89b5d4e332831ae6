"""What a replay found."""

from collections import Counter
from collections.abc import Iterator

from edge_agent.backtest.replay.run import Replay
from edge_agent.backtest.replay.sensitivity import suggest, sweep
from edge_agent.backtest.report import warnings
from edge_agent.backtest.report.blocks import Heading, Link, Listing, ReportBlock, Text
from edge_agent.backtest.report.local_time import LocalTime
from edge_agent.backtest.report.sources import extent_of, settings_of, source_of
from edge_agent.backtest.report.words import amount, count
from edge_agent.backtest.scoring.signals import ScoredSignal
from edge_agent.backtest.scoring.warnings import WarningScore, WarningTotals
from edge_agent.core.alarm_kinds import SENSOR


def replay_report(replay: Replay, plots: bool) -> tuple[str, list[ReportBlock]]:
    """Its title and blocks."""
    local, summary, sections = LocalTime.of(replay.table), [], list[ReportBlock]()
    for index, name in enumerate(replay.risks):
        signal, section = replay.scored(name), warnings.Section(f"signal-{index}", local, plots)
        figures = warnings.figures(WarningTotals.of([signal.score]))
        summary.append((Link(name, section.anchor), len(signal.overheats.spans), *figures))
        sections += _signal(replay, signal, section)
    blocks: list[ReportBlock] = [Text(f"{extent_of(replay.table)}. Config: {replay.config.file.name}.")]
    blocks += (Text(note, small=True) for note in (*replay.table.notes, *replay.notes))
    if len(summary) > 1:
        blocks.append(Listing("", ("Signal", "Overheats", *warnings.SCORE_HEADER), summary))
    blocks += [*sections, *_alarms(replay, local)]
    return f"Replay of {source_of(replay.table)}", [*blocks, Heading("Terms"), warnings.TERMS] if summary else blocks


def _signal(replay: Replay, signal: ScoredSignal, section: warnings.Section) -> Iterator[ReportBlock]:
    settings = replay.config.signals[signal.name]
    present = replay.config.sensitivity_of(signal.name)
    eventful = signal.score.crossings or signal.score.false_count
    scores = sweep(signal, replay.risks[signal.name], present) if eventful else {present: signal.score}
    yield Heading(signal.name, section.anchor)
    yield warnings.verdict(signal, section.local, [_advice(scores, present), *_accuracy(replay, signal)])
    yield Text(f"Settings: {settings_of(settings, signal.score.horizon_s)}; sensitivity {present:g}.", small=True)
    yield from warnings.evidence(signal, section, f"sensitivity {present:g}")
    if eventful:
        rows = [(f"{each:g}", *warnings.figures(WarningTotals.of([score]))) for each, score in scores.items()]
        yield Listing("At each sensitivity", ("Sensitivity", *warnings.SCORE_HEADER), rows)


def _advice(scores: dict[float, WarningScore], present: float) -> str:
    if not scores[present].crossings:
        return f"Keep sensitivity = {present:g}: without a crossing, nothing shows what another would miss."
    if (better := suggest(scores, present)) != present:
        return f"Suggested: sensitivity = {better:g} in place of {present:g}."
    return f"Suggested: keep sensitivity = {present:g}."


def _accuracy(replay: Replay, signal: ScoredSignal) -> Iterator[str]:
    for health in replay.health:
        if health.signal == signal.name and health.error is not None and health.no_change_error is not None:
            error, no_change = (amount(each, signal.units) for each in (health.error, health.no_change_error))
            band = f"; its 90% band held {health.coverage:.0%}" if health.coverage is not None else ""
            yield f'Towards the end, {health.model} was off by {error} on average and "no change" by {no_change}{band}.'
            if health.baseline_learned is not None and health.baseline_learned < 1:
                yield f"The baseline for hotter-than-load was only {health.baseline_learned:.0%} learned by the end."


def _alarms(replay: Replay, local: LocalTime) -> Iterator[ReportBlock]:
    """Sensor faults are only counted: a loose wire would drown the rest."""
    raised = [(at, alarm) for at, alarm in replay.log.alarms if alarm.change == "raised"]
    kinds = ", ".join(f"{times} {kind}" for kind, times in Counter(alarm.kind for _, alarm in raised).most_common())
    faults = Counter(alarm.message for _, alarm in raised if alarm.kind == SENSOR)
    yield Heading("All alarms")
    yield Text(f"{count(len(raised), 'alarm')} raised: {kinds}." if raised else "No alarm would have been raised.")
    rows = [(local.text(at), alarm.kind, alarm.message) for at, alarm in raised if alarm.kind != SENSOR]
    yield Listing("", ("Time", "Kind", "Message"), rows)
    yield Listing("Sensor alarms", ("Times", "Message"), [(times, text) for text, times in faults.most_common()])
