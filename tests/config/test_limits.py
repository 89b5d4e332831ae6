import pytest

from edge_agent.config.checks.reachable_limits import check_reachable
from edge_agent.config.load import load_config
from edge_agent.core.errors import UserError
from edge_agent.daemon.prepared_config import prepare_config
from tests.support.configs import config_from
from tests.support.rigs.pipeline import head

LOOP = "raw_range = [4000, 20000]\nrange = [0, 100]\nlive_zero = true\n"
RECIPE = '[[recipe]]\nname = "{}"\nwhen = {{ signal = "head.running", {} }}\nlimits."head.bearing" = {{ {} }}\n'


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        (LOOP + "high = 120", "high = 120 can never be reached: the signal reads from -2.5 to 106.25"),
        ("scale = 0.001\nhigh = 70", "never be reached"),
        ("scale = -0.001\nlow = -70", "never be reached"),
        ('type = "uint16"\nlow = -5', "never be reached"),
        ('type = "bcd16"\nhigh = 10000', "never be reached"),
        ("bit = 0\nhigh = 2", "never be reached"),
        ("bits = [8, 15]\nhigh = 256", "never be reached"),
        ('states = { "3" = 1, "*" = 0 }\nhigh = 2', "never be reached"),
        ("bit = 0\nhigh = 0", "never clear"),
        ("bit = 0\nhigh = 1\ndeadband = 1", "never clear"),
        ("scale = 0.001\nvalid = [50, 100]", "within valid"),
        ('rise = { over = "head.ambient", high = 70000 }', "rise can never alarm"),
        ('high = 70\nsuppress_when = { signal = "head.bearing", above = 60 }', "hides the signal's own limit"),
        ('high = 70\nsuppress_when = { signal = "head.running", below = 40000 }', "always holds"),
        (LOOP + RECIPE.format("a", "equals = 1", "high = 120"), 'recipe "a", limits "head.bearing": high = 120'),
        (RECIPE.format("a", "equals = 84120", "high = 120"), "never holds"),
        ("high_high = 90\n" + RECIPE.format("a", "equals = 1", "high = 120"), "not below high_high = 90"),
        (RECIPE.format("a", "equals = 1", "high = 1") + RECIPE.format("b", "equals = 1", "high = 2"), "comes first"),
        (RECIPE.format("a", "equals = 1", "high = 1").replace("bearing", "baering"), 'mean "head.bearing"'),
        (RECIPE.format("a", "equals = 1", "hihg = 1"), 'mean "high"'),
        ('drivers = ["head.running"]', "there is none"),
    ],
)
def test_what_cannot_work_is_refused(keys, said):
    with pytest.raises(UserError) as refusal:
        check_reachable(config_from(head(keys)))
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    "keys",
    [
        LOOP + "high = 100\nlow = 0",
        "bit = 0\nhigh = 1",
        "bit = 0\nlow = 0",
        'type = "float32"\nhigh = 1e9',
        "exponent = { address = 9 }\nhigh = 1e9",
        'low = 20\nsuppress_when = { signal = "head.bearing", equals = 0 }',
        'high = 70\nsuppress_when = { signal = "head.bearing", below = 10 }',
        'drivers = ["head.running"]\n' + RECIPE.format("a", "above = 1", "high = 120"),
    ],
)
def test_what_can_work_passes(keys):
    check_reachable(config_from(head(keys)))


def test_one_useless_limit_fails_the_check_but_does_not_stop_a_start(tmp_path):
    (file := tmp_path / "agent.toml").write_text('[gateway]\nname = "g"\n' + head("bit = 0\nhigh = 2"))
    with pytest.raises(UserError, match="never be reached"):
        prepare_config(file)
    assert "never be reached" in str(*prepare_config(file, True).problems)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a" + ".a" * 20000 + " = 1", "over 32 parts"),
        ("x = { a" + ' . "a"' * 20000 + " = 1 }", "over 32 parts"),
        ('[history]\nmax_size = "' + "9" * 400 + 'GB"', "more than any disk"),
        ('[warnings]\nhorizon = "' + "9" * 400 + 'd"', "over 100 years"),
    ],
    ids=["key", "inline key", "size", "duration"],
)
def test_a_number_or_key_beyond_all_reason_is_refused(tmp_path, text, said):
    (file := tmp_path / "agent.toml").write_text(f'[gateway]\nname = "g"\n{text}\n{head()}')
    with pytest.raises(UserError, match=said):
        load_config(file)
