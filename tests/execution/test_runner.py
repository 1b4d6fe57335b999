import random
import time
import weakref

import numpy as np
import pytest

import bigsub
from bigsub.execution.budget import Needs
from bigsub.execution.runner import Joining

FREE = Needs(0, 0)


def bracketed(earlier, later):
    return f"({earlier} {later})"


@pytest.mark.parametrize("workers", [1, 2, 7])
def test_results_are_joined_in_one_order_whenever_they_end(workers):
    def task(number):
        time.sleep(random.Random(number).random() / 100)
        return str(number)

    with bigsub.Compute(workers=workers).runner() as runner:
        results = list(runner.map("test", task, range(10), FREE, Joining(3, bracketed)))
    assert results == ["((0 1) 2)", "((3 4) 5)", "((6 7) 8)", "9"]


@pytest.mark.parametrize("failing", ["task", "join"])
def test_an_error_comes_after_the_results_before_it(failing):
    def task(number):
        return 1 / (number - 4) if failing == "task" else number - 4

    with bigsub.Compute(workers=3).runner() as runner:
        results = runner.map("test", task, range(1000), FREE, Joining(3, lambda a, b: a / b))
        next(results)
        with pytest.raises(ZeroDivisionError):
            next(results)


def test_results_are_let_go_as_soon_as_they_are_joined():
    alive, most = weakref.WeakValueDictionary(), []

    def task(number):
        alive[number] = result = np.ones(3)
        most.append(len(alive))
        return result

    with bigsub.Compute(workers=1).runner() as runner:
        totals = list(runner.map("test", task, range(200), FREE, Joining(50, np.add)))
    assert np.sum(totals) == 600
    assert max(most) <= 6
