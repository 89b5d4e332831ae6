"""Networks from other frameworks: wrapped, they answer as they do at home, and a misfit is explained."""

import itertools

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

from edge_agent.backtest.predict import predict_table
from edge_agent.cli.main import main
from edge_agent.core.manifest import read_manifest
from edge_agent.inference.runner import Runner
from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp
from tests.support.models import heating, table_of, write_csv
from tests.support.processes import wait_for

ROWS = 260
DATA = {name: values.round(2) for name, values in heating(ROWS).items()} | {"flow": np.arange(ROWS) % 7.0}
DATA["twin"] = DATA["heat"] + 1
FORECAST = "--target heat --inputs load,heat,flow --steps 2"
ESTIMATE = "--target heat --inputs load,flow"
PLANT = """
[[bus]]
name = "line"
tcp = "{endpoint}"
timeout = "10s"
[[device]]
name = "press"
bus = "line"
poll = "50ms"
signal = [
    {{ name = "heat", address = 0, scale = 0.01, probe_checks = false }},
    {{ name = "load", address = 1, scale = 0.01 }},
    {{ name = "flow", address = 2, scale = 0.01 }},
    {{ name = "shots", address = 3, fault_words = [0x8000] }},
]
[[model]]
path = "model"
trigger = "press.shots"
"""


@pytest.fixture
def wrap(tmp_path, capsys):
    """Returns the folder, or the message of a refusal."""

    def run(model, options):
        if isinstance(model, onnx.ModelProto | bytes):
            (tmp_path / "own.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        data, out = write_csv(tmp_path / "data.csv", table_of(**DATA)), tmp_path / "model"
        if main(["wrap", str(tmp_path / "own.onnx"), str(data), "--out", str(out), *options.split()]) == 0:
            return out
        assert not out.exists()
        return capsys.readouterr().err

    return run


def network(inputs, body, outputs="float[?, ?] y", opset=17, **constants):
    model = onnx.parser.parse_model(f'<opset_import: ["": {opset}, "my": 1]> g ({inputs}) => ({outputs}) {{ {body} }}')
    model.ir_version = onnx.IR_VERSION
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items())
    return model


def affine(dims, weights, bias=45, out=(1, -1), kind="float", **options):
    dtype = {"float": np.float32, "double": np.float64}[kind]
    return network(
        f"{kind}[{dims}] window",  # the adapter's own names must not clash with these
        "flat = Reshape(window, rows) sum = MatMul(flat, w) value = Add(sum, b) y = Reshape(value, out)",
        f"{kind}[{','.join('?' * len(out))}] y",
        rows=[-1, len(weights)],
        w=dtype(weights),
        b=dtype(bias),
        out=list(out),
        **options,
    )


def weights(*shape):
    return np.random.default_rng(0).normal(0, 0.01, shape)


def windows(names, length):
    """Rows x time x columns; the first is the window that ends at row `length - 1`."""
    values = np.column_stack([DATA[name] for name in names])
    return np.lib.stride_tricks.sliding_window_view(values, length, axis=0).swapaxes(1, 2)


def assert_predicts(folder, expected, tolerance=2e-3):
    """Through `predict`, with no lab values. `expected` is for the latest rows."""
    assert not isinstance(folder, str), folder
    manifest = read_manifest(folder)
    table = table_of(**{column.name: DATA[column.name] for column in manifest.columns})
    predictions = predict_table(folder, table)
    rows = slice(15, 95)  # a forecast has settled by then, and its model cannot yet be benched
    expected = np.reshape(expected, (len(expected), len(manifest.targets), -1))[rows.start - ROWS : rows.stop - ROWS]
    assert predictions.rows[rows].tolist() == list(range(ROWS))[rows]
    np.testing.assert_allclose(predictions.value[rows], expected, atol=tolerance)


def assert_served(site, folder, expected, shots=14):
    """Through the daemon, stepped by a counter. `expected` is for the latest rows."""
    registers, client, manifest = {0: 0, 1: 0, 2: 0, 3: 0x8000}, site.broker.client(), read_manifest(folder)
    topic = f"edge/t/{'forecast' if manifest.steps else 'estimate'}/+"

    def answers():
        return [each["value"] for each in client.payloads(topic) if each["value"]]

    with serve_tcp(Slaves({1: registers}, "tcp")) as endpoint:
        site.write(PLANT.format(endpoint=endpoint))
        site.start()
        client.wait("edge/t/readings/press")
        for row in range(shots):
            words = [round(100 * DATA[name][row]) for name in ("heat", "load", "flow")]
            registers.update(enumerate([*words, row]))
            wait_for(lambda row=row: len(answers()) > row, "an answer")
    np.testing.assert_allclose(answers()[-3:], expected[shots - ROWS - 3 : shots - ROWS], atol=0.006)


@pytest.fixture(autouse=True)
def never_benched(monkeypatch):
    """These networks are not meant to be good."""
    monkeypatch.setattr("edge_agent.pipeline.predictors.trained.model.BENCH_AT", 1e9)


@pytest.mark.parametrize(
    ("dims", "options", "time_first"),
    [
        ("N, 4, 3", "", True),
        ("1, 3, 4", "", False),
        ("4, N, 3", "", True),
        ("4, 3", "", True),
        ("1, T, 3", "--window 4", True),
        ("N, 1, 3, 4", "", False),
        ("N, 12", "--window 4 --layout batch,time*inputs", True),
        ("N, 12", "--window 4 --layout batch,inputs*time", False),
    ],
)
def test_each_layout_is_fed_as_it_was_trained(wrap, dims, options, time_first):
    w, x = weights(12, 2), windows(("load", "heat", "flow"), 4)
    folder = wrap(affine(dims, w, out=(-1, 2)), f"{FORECAST} {options}")
    assert_predicts(folder, (x if time_first else x.swapaxes(1, 2)).reshape(-1, 12) @ w + 45)


@pytest.mark.parametrize(("out", "steps_first"), [((1, 3, 2), True), ((1, 2, 3), False)])
def test_several_targets_come_out_in_order(wrap, out, steps_first):
    w = weights(1, 6)
    folder = wrap(affine("1, 1", w, out=out), "--target heat,twin --inputs load --steps 3 --window 1")
    expected = (DATA["load"][:, None] @ w + 45).reshape(-1, *out[1:])
    assert_predicts(folder, expected.swapaxes(1, 2) if steps_first else expected)


@pytest.mark.parametrize("change", [False, True])
def test_scaling_outside_the_network_is_put_around_it(wrap, change):
    w = weights(2, 2) * 10
    options = "--target HEAT --inputs load,heat --steps 2 --scale load=50:25 --scale Heat=45:4" + " --change" * change
    x = (windows(("load", "heat"), 1)[:, 0] - (50, 45)) / (25, 4)
    base = DATA["heat"][:, None] if change else 45
    assert_predicts(wrap(affine("N, 2", w, 0, (-1, 2), "double"), options), x @ w * 4 + base)


def test_a_fixed_batch_of_one_serves_many_streams_and_weights_may_lie_beside_it(wrap, tmp_path):
    model = affine("1, 2", w := weights(2, 1))
    for tensor in model.graph.initializer[1:2]:
        onnx.external_data_helper.set_external_data(tensor, "own.data")
    onnx.save(model, tmp_path / "own.onnx")
    (tmp_path / "own.data").rename(tmp_path / "away")
    assert "its weights are in own.data, which is not beside it" in wrap(None, ESTIMATE)
    (tmp_path / "away").rename(tmp_path / "own.data")
    folder = wrap(None, ESTIMATE)
    assert {path.name for path in folder.iterdir()} == {"manifest.json", "model.onnx", "report.html"}
    runner = Runner(folder, read_manifest(folder), 3)
    runner.newest[:, :2] = x = [[1, 2], [30, 4], [500, 6]]
    runner.run()
    np.testing.assert_allclose(runner.value, x @ w + 45, 1e-6)


def test_a_branch_inside_the_network_still_finds_its_values(wrap):
    branches = "then_branch = a () => (float[1, 1] p) { p = MatMul(x, w) }, else_branch = b () => (float[1, 1] q) "
    body = f"z = If<{branches} {{ q = Identity(b) }}>(yes) y = Add(z, b)"
    model = network("float[1, 2] x", body, w=np.float32(w := weights(2, 1)), b=np.float32([[45]]), yes=True)
    assert_predicts(wrap(model, ESTIMATE), windows(("load", "flow"), 1)[:, 0] @ w + 45)


def scikit_models():
    from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVR

    return {
        "scaler": (make_pipeline(StandardScaler(), SVR()), np.float32),
        "forest": (RandomForestRegressor(5, random_state=0), np.float32),
        "boosting": (GradientBoostingRegressor(n_estimators=10, random_state=0), np.float32),
        "float64": (make_pipeline(StandardScaler(), Ridge()), np.float64),
    }


@pytest.mark.parametrize(
    "name", ["scaler", "forest", *(pytest.param(name, marks=pytest.mark.slow) for name in ("boosting", "float64"))]
)
def test_scikit_learn(wrap, site, name):
    from skl2onnx import to_onnx

    model, dtype = scikit_models()[name]
    x = windows(("load", "flow"), 1)[:, 0].astype(dtype)
    model.fit(x, DATA["heat"])
    folder = wrap(to_onnx(model, x[:1]), f"{ESTIMATE} --per-row")
    assert_predicts(folder, model.predict(x))
    assert_served(site, folder, model.predict(x))


def test_scikit_learn_with_an_input_for_each_column(wrap):
    import pandas
    from skl2onnx import to_onnx
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    frame = pandas.DataFrame(DATA, dtype="float32")[["flow", "load"]]
    columns = make_column_transformer((StandardScaler(), ["flow", "load"]))
    model = make_pipeline(columns, Ridge()).fit(frame, DATA["heat"])
    assert_predicts(wrap(to_onnx(model, frame[:1]), ESTIMATE), model.predict(frame))


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "dynamo", "open_batch"), [*itertools.product(("lstm", "mlp"), *[(False, True)] * 2)])
def test_pytorch(wrap, site, tmp_path, kind, dynamo, open_batch):
    torch = pytest.importorskip("torch")
    if dynamo:
        pytest.importorskip("onnxscript")

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.head = torch.nn.LSTM(3, 32, 2, batch_first=True), torch.nn.Linear(32, 2)
            self.mlp = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(36, 32), torch.nn.Tanh())

        def forward(self, x):
            return self.head(self.lstm(x)[0][:, -1] if kind == "lstm" else self.mlp(x))

    torch.manual_seed(0)
    net = Net().eval()
    x = torch.tensor((windows(("load", "heat", "flow"), 12) - (50, 45, 3)) / (25, 4, 2), dtype=torch.float32)
    opened = {"dynamic_shapes": ({0: torch.export.Dim("n")},)} if dynamo else {"dynamic_axes": {"x": {0: "n"}}}
    example = x[: 2 if open_batch else 1].contiguous()
    torch.onnx.export(
        net, example, tmp_path / "own.onnx", input_names=["x"], dynamo=dynamo, **opened if open_batch else {}
    )
    assert (tmp_path / "own.onnx.data").exists() == dynamo
    folder = wrap(None, f"{FORECAST} --per-row --scale load=50:25 --scale heat=45:4 --scale flow=3:2")
    expected = net(x).detach().numpy() * 4 + 45
    assert_predicts(folder, expected)
    assert_served(site, folder, expected)


SUM = "y = ReduceSum<keepdims=1>(x, last)"
MISFITS = {
    "square": (
        affine("N, 3, 3", weights(9, 2)),
        FORECAST,
        "--layout 'batch,time,inputs' or --layout 'batch,inputs,time'",
    ),
    "open time": (affine("N, T, 3", weights(12, 2)), FORECAST, "Give --window"),
    "two open axes": (affine("N, T, 3", weights(12, 2)), f"{FORECAST} --window 4", "--layout 'time,batch,inputs'"),
    "flat": (affine("N, 12", weights(12, 2)), FORECAST, "if it reads 4 steps of each, give --window 4"),
    "flat order": (affine("N, 12", weights(12, 2)), f"{FORECAST} --window 4", "--layout 'batch,inputs*time'"),
    "wrong layout": (
        affine("N, 4, 3", weights(12, 2)),
        f"{FORECAST} --layout batch,inputs,time",
        "'batch,time,inputs'",
    ),
    "columns": (affine("N, 5", weights(5, 1)), ESTIMATE, "shape [any, 5], which does not fit 2 columns"),
    "batch": (affine("32, 4, 3", weights(12, 2)), FORECAST, "If 32 is the batch"),
    "outputs": (affine("1, 4, 3", weights(12, 5)), FORECAST, '"y" [1, 5], where --target and --steps need 1 x 2'),
    "output order": (
        affine("1, 2", weights(2, 4)),
        "--target heat,twin --inputs load,flow --steps 2",
        "--output-layout",
    ),
    "two outputs": (
        network("float[1, 2] x", f"{SUM} z = Neg(y)", "float[1, 1] y, float[1, 1] z", last=[1]),
        ESTIMATE,
        "Give --output y or --output z",
    ),
    "time as batch": (
        network("float[N, 2] x", f"all = CumSum(x, first) {SUM.replace('(x', '(all')}", first=0, last=[1]),
        ESTIMATE,
        "its rows affect one another",
    ),
    "state": (network("float[1, 2] x, float[1, 2] h0", "y = Add(x, h0)"), ESTIMATE, "Export it with one input"),
    "integers": (network("int64[1, 2] x", "y = Cast<to=1>(x)"), ESTIMATE, "tensor(int64), and signals are real"),
    "classifier": (network("float[1, 2] x", "y = ArgMax<axis=1>(x)", "int64[1, 1] y"), ESTIMATE, "a classifier"),
    "random": (network("float[1, 2] z", f"x = RandomNormalLike(z) {SUM}", last=[1]), ESTIMATE, "model.eval()"),
    "new opset": (
        affine("1, 2", weights(2, 1), opset=99),
        ESTIMATE,
        "is newer than this ONNX Runtime knows. Export with",
    ),
    "old opset": (affine("1, 2", weights(2, 1), opset=7), ESTIMATE, "it has opset 7"),
    "operator": (network("float[1, 2] x", "y = my.Magic(x)"), ESTIMATE, "the operator my:Magic"),
    "float64 lstm": (
        network(
            "double[4, 1, 2] x",
            "all, y = LSTM<hidden_size=1>(x, w, r)",
            "double[1,1,1] y",
            w=weights(1, 4, 2),
            r=weights(1, 4, 1),
        ),
        ESTIMATE,
        "Export it in float32",
    ),
    "unscaled": (affine("1, 2", weights(2, 1), bias=0), ESTIMATE, "give --scale for each column"),
    "half scaled": (affine("1, 2", weights(2, 1)), f"{ESTIMATE} --scale load=1:2 --scale heat=0:1", '"flow" has none'),
    "checkpoint": (b"PK\x03\x04" + bytes(range(256)), ESTIMATE, "it is not an ONNX file"),
    "empty": (b"", ESTIMATE, "it holds no ONNX graph"),
}


@pytest.mark.parametrize("name", MISFITS)
def test_a_misfit_is_explained_with_its_cure(wrap, name):
    model, options, expected = MISFITS[name]
    assert expected in str(wrap(model, options))
