"""Test each paper's claims against its own rivals, at its own sizes, on a simulated plant and on real data.

DATA holds tasks/NAME/train.csv for gearbox, mould, sulphur and rolling; without it only the simulated plants are used.
A seed picks the plant's history or the stretch of real rows, and the starting weights. Methods run as with `--paper`
unless a row says "default", and are scored on later rows with no online correction. Lower is better in every row.
"""

import dataclasses
import functools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from benchmarks.rigs import paper_rivals as rivals
from benchmarks.rigs.cli import options
from edge_agent.core.arrays import Floats
from edge_agent.simulator.plants import cold_rolling, hot_rolling, machine, mould, pickling
from edge_agent.tables.read import read_table
from edge_agent.tables.table import Table
from edge_agent.training.data.problem import FittedModel
from edge_agent.training.data.split import on_all_samples
from edge_agent.training.methods import Method, aegru_gpr, bp, deep_lstm, fwa_lstm
from edge_agent.training.methods.input_selection import grey_grades, keep
from edge_agent.training.methods.published import without_check
from edge_agent.training.networks.autoencoder import train_encoder
from edge_agent.training.options import TrainingOptions
from edge_agent.training.searches.swarm import swarm
from edge_agent.training.train import prepare

Claim = tuple[str, float, float]  # what is compared; the method's figure; the figure that it must not exceed


@dataclass(frozen=True)
class Result:
    fitted: FittedModel
    misses: Floats
    truth: Floats

    @property
    def mape(self) -> float:
        return 100 * float(np.nanmean(self.misses / np.abs(self.truth)))

    @property
    def mae(self) -> float:
        return float(np.nanmean(self.misses))

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.nanmean(self.misses**2)))


@dataclass(frozen=True)
class Case:
    table: Table
    options: TrainingOptions
    tested: int  # the last rows
    simulated: bool

    def but(self, **changes: Any) -> Case:
        return dataclasses.replace(self, options=replace(self.options, **changes))

    def split_problem(self) -> Any:
        """The problem, and the samples to test on. An estimator's are blanked first, so that no scaling sees them."""
        if self.options.steps:
            return prepare(self.table, self.options)
        values = self.table.values.copy()
        values[-self.tested :, [self.table.index(name) for name in self.options.targets]] = np.nan
        problem, rest = prepare(dataclasses.replace(self.table, values=values), self.options)
        problem = dataclasses.replace(problem, check=np.concatenate((problem.check, rest)))
        return problem, np.flatnonzero(problem.samples.rows >= len(values) - self.tested)

    def with_grey_selection(self) -> Case:
        problem, _ = self.split_problem()
        return self.but(inputs=keep(problem, grey_grades(problem)))

    def run(self, method: Method) -> Result:
        problem, tested = self.split_problem()
        fitted = method(problem)
        final = fitted.refit(on_all_samples(problem, tested[:0])) if fitted.refit else fitted
        answers = (final.scaling or problem.scaling).decode(final.predictions, problem.samples)[tested]
        measured = np.column_stack([self.table.column(name) for name in self.options.targets])
        truth = problem.truth[tested] if self.options.steps else measured[problem.samples.rows[tested]]
        return Result(fitted, np.abs(answers - truth), truth)


def curve(result: Result) -> Floats:
    (lines,) = result.fitted.curves.values()
    return np.array(*lines.values())


def steps_to(level: float, errors: Floats) -> int:
    return int(np.argmax(np.append(errors, level) <= level))


def bp_claims(case: Case) -> Iterator[Claim]:
    adaptive, fixed = case.run(bp.fit), case.run(functools.partial(bp.fit, adaptive=False))
    needed = steps_to(curve(fixed)[-1], curve(adaptive))
    yield "Iterations to reach the fixed rate's last error, against 0.3 of its own", needed, 0.3 * len(curve(fixed)[1:])
    yield "RMSE, against the fixed rate", adaptive.rmse, fixed.rmse
    yield "RMSE, default against `--paper`", case.but(paper=False).run(bp.fit).rmse, adaptive.rmse


def fwa_lstm_claims(case: Case) -> Iterator[Claim]:
    chosen = case.but(budget=60).with_grey_selection()
    ours, plain = chosen.run(fwa_lstm.fit), chosen.run(rivals.plain_lstm)
    found = tuple(ours.fitted.facts[name] for name in ("window", "batch", "hidden units"))
    unselected = case.run(lambda problem: fwa_lstm.fit_point(without_check(problem), found))
    yield "Largest error, against 2.4 °C", float(ours.misses.max()), 2.4
    yield "MAPE in %, against 0.12 read as 12%", ours.mape, 12
    yield "MAPE in %, against 0.12 read as 0.12%", ours.mape, 0.12
    yield "MAPE, against a plain LSTM", ours.mape, plain.mape
    yield "MAPE of the plain LSTM, against BP", plain.mape, chosen.run(rivals.plain_bp).mape
    yield "MAPE, against the same network on all inputs", ours.mape, unselected.mape
    default = case.but(paper=False, budget=30).with_grey_selection().run(fwa_lstm.fit)
    yield "MAPE, default against `--paper`", default.mape, ours.mape


def deep_lstm_claims(case: Case) -> Iterator[Claim]:
    ours = case.but(effort=0.6).run(deep_lstm.fit)
    if case.simulated:  # the real concentrations have no units
        yield "Largest error of acid, against 6.25 g/L", float(ours.misses[:, 0].max()), 6.25
        yield "Largest error of iron, against 6.69 g/L", float(ours.misses[:, 1].max()), 6.69
        yield "Largest error, against the trade's 10 g/L", float(ours.misses.max()), 10
    yield "MAE, against least squares", ours.mae, case.run(rivals.least_squares).mae
    yield "MAE, default against `--paper`", case.but(paper=False, effort=0.2).run(deep_lstm.fit).mae, ours.mae


def aegru_gpr_claims(case: Case) -> Iterator[Claim]:
    problem, for_encoder = aegru_gpr.share_rows(case.split_problem()[0])
    x, results = aegru_gpr.encoder_inputs(problem).values, {}
    for name, train in (("AEGRU", train_encoder), ("AE", rivals.train_plain_encoder)):
        encoder = train(for_encoder, x)
        results[f"{name}-GPR"] = case.run(functools.partial(aegru_gpr.fit, train=lambda *_, done=encoder: done))
        results[f"{name}-SVM"] = case.run(functools.partial(rivals.svm, encoder=encoder))
    ours = results.pop("AEGRU-GPR")
    yield "Error in % that 19 rows in 20 stay within, against 3", np.quantile(100 * ours.misses / ours.truth, 0.95), 3
    for name, rival in results.items():
        yield f"RMSE (and so R²), against {name}", ours.rmse, rival.rmse
        yield f"MAPE, against {name}", ours.mape, rival.mape
    yield "MAPE, default against `--paper`", case.but(paper=False).run(aegru_gpr.fit).mape, ours.mape


def pso_lssvm_claims(case: Case) -> Iterator[Claim]:
    network = case.run(rivals.plain_bp)
    for form, posed in (("`--paper`", case.but(budget=6000)), ("Default", case.but(paper=False))):
        ours, plain, grid = (posed.run(rivals.lssvm(search)) for search in (swarm, rivals.plain_swarm, rivals.grid))
        level = 1.001 * max(curve(ours)[-1], curve(plain)[-1])
        pace = steps_to(level, curve(ours)) + 1, steps_to(level, curve(plain)) + 1
        yield f"{form}: evaluations to converge, against plain PSO", *pace
        yield f"{form}: MAPE, against plain PSO", ours.mape, plain.mape
        yield f"{form}: MAPE, against grid search", ours.mape, grid.mape
        yield f"{form}: MAPE, against BP", ours.mape, network.mape


def some_rows(table: Table, rows: Any) -> Table:
    times = table.times[rows]
    period_s = float(np.median(np.diff(times)))
    return dataclasses.replace(table, values=table.values[rows], times=times, period_s=period_s, run_starts=(0,))


@dataclass(frozen=True)
class Source:
    load: Callable[[int], Table] | str  # a plant by seed, or a task of the data folder
    targets: str
    without: str = ""  # columns that are no inputs
    stride: int = 1


@dataclass(frozen=True)
class Paper:
    claims: Callable[[Case], Iterator[Claim]]
    rows: int
    tested: int
    simulated: Source
    real: Source
    steps: int | None = None

    def case(self, source: Source, data: Path, seed: int, seeds: int) -> Case:
        span = self.rows * source.stride
        if isinstance(source.load, str):
            table = read_table([data / "tasks" / source.load / "train.csv"])
            start = (len(table.times) - span) * (seed + 1) // seeds
        else:
            table, start = source.load(seed), 0
        table, targets = some_rows(table, slice(start, start + span, source.stride)), tuple(source.targets.split())
        inputs = () if self.steps else tuple(n for n in table.names if n not in (*targets, *source.without.split()))
        options = TrainingOptions(targets=targets, inputs=inputs, steps=self.steps, per_row=True, seed=seed, paper=True)
        return Case(table, options, self.tested, source is self.simulated)


def plant(module: Any, hours: float) -> Callable[[int], Table]:
    return lambda seed: module.record(seed, hours).table()


PAPERS = {
    "bp": Paper(
        bp_claims, 1400, 0, Source(plant(machine, 12), "bearing", stride=30), Source("gearbox", "oil_temp"), 10
    ),
    "fwa-lstm": Paper(
        fwa_lstm_claims,
        600,
        40,
        Source(plant(mould, 50), "mould", "shot"),
        Source("mould", "upper_mould", "lower_mould upper_mould_2 lower_mould_2"),
    ),
    "deep-lstm": Paper(
        deep_lstm_claims,
        102,
        9,
        Source(plant(pickling, 2160), "hcl iron", stride=5 * pickling.LAB_EVERY),
        Source("sulphur", "h2s so2", stride=20),
    ),
    "aegru-gpr": Paper(
        aegru_gpr_claims, 1000, 250, Source(plant(cold_rolling, 80), "force", "coil"), Source("rolling", "force")
    ),
    "pso-lssvm": Paper(
        pso_lssvm_claims, 200, 100, Source(plant(hot_rolling, 12), "force", "coil"), Source("rolling", "force")
    ),
}


def summarise(pairs: list[tuple[float, float]]) -> str:
    if not pairs:
        return " | "
    ours, theirs = np.array(pairs).T
    held, tied = int(np.sum(ours < theirs)), int(np.sum(ours == theirs))
    figures = (np.format_float_positional(np.median(part), 3, fractional=False, trim="-") for part in (ours, theirs))
    return f"{' / '.join(figures)} | {held} of {len(pairs)}" + (f", {tied} tied" if tied else "")


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--methods", type=lambda text: text.split(","), default=list(PAPERS))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.methods) - set(PAPERS):
        parser.error(f'there is no paper for "{unknown.pop()}". Choose from {", ".join(PAPERS)}')
    print("| Method | Claim | Simulated | Holds | Real | Holds |\n|---|---|---|---|---|---|")
    for name in args.methods:
        paper = PAPERS[name]
        found: dict[str, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
        for side, source in enumerate((paper.simulated, paper.real) if args.data else (paper.simulated,)):
            for seed in range(args.seeds):
                for claim, *figures in paper.claims(paper.case(source, args.data, seed, args.seeds)):
                    found[claim][side].append(figures)
        for claim, sides in found.items():
            print(f"| `{name}` | {claim} | {' | '.join(map(summarise, sides))} |", flush=True)
    print(f"\nMedians of {args.seeds} seeds; {time.process_time() / 60:.1f} core-minutes.")
