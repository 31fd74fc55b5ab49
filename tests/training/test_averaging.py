import jax.numpy as jnp
import numpy as np
import pytest

from drjax.training import selection, step

SWAD = selection.swad()


def state(number):
    return step.State(jnp.int32(number), jnp.float32(number**2), {"n": jnp.int32(number)}, None)


def chosen(rule, losses, interval=3):
    memory = rule.init(state(0))
    for number in range(1, interval * len(losses) + 1):
        memory = rule.track(memory, state(number))
        if number % interval == 0:
            memory = rule.observe(memory, state(number), {"loss": losses[number // interval - 1]})
    return rule.choose(memory, state(number))


def valley(losses):
    """The first and last interval, found with all losses in hand."""
    first = next(i for i, loss in enumerate(losses) if loss <= min(losses[i : i + 3]))
    inside = [i for i in range(first, len(losses)) if losses[i] <= 1.3 * losses[first]]
    return first, next(a for a, b in zip(inside, [*inside[1:], np.inf], strict=True) if b - a > 6)


@pytest.mark.parametrize("seed", range(12))
def test_swad_averages_every_step_of_the_valley(seed):
    random = np.random.default_rng(seed)
    losses = 1 + np.linspace(-1, seed / 8, 20) ** 2 + random.exponential(0.3, 20)
    first, last = valley(list(losses))
    result = chosen(SWAD, losses)
    assert result.step == result.carry["n"] == 3 * (last + 1)
    expected = np.mean(np.arange(3 * first + 1, 3 * last + 4) ** 2)
    assert result.params == pytest.approx(expected, rel=1e-5)


def test_swad_ends_for_good_after_six_high_losses():
    assert chosen(SWAD, [3.0, 1, 1, 1, *[2] * 5, 1]).step == 30
    assert chosen(SWAD, [3.0, 1, 1, 1, *[2] * 6, 0.5]).step == 12


def test_the_moving_average_warms_up():
    expected = 0
    for number in range(1, 61):
        decay = min(0.8, (1 + number) / (10 + number))
        expected = decay * expected + (1 - decay) * number**2
    assert chosen(selection.moving_average(0.8), [1] * 20).params == pytest.approx(expected, 1e-5)
