"""What a function that travels by value finds in its globals, its closure and its classes."""

import random

import numpy
import pytest
from conftest import output_of


def test_a_class_is_current_after_an_interpreter_has_returned_an_instance(script):
    process = script("""
        class Model:
            rate = 1
            def value(self): return self.rate, SCALE
        SCALE = 1
        with anagrammer.Executor(1) as pool:
            # One function for both calls, so that they share an interpreter.
            def use(model): return model.value() if model else Model()
            pool.submit(use, None).result()
            Model.rate = SCALE = 2
            print(pool.submit(use, Model()).result())
    """)
    assert output_of(process) == "(2, 2)\n"


@pytest.mark.parametrize("draw", [random.random, numpy.random.rand])
def test_calls_draw_different_random_numbers(pool, draw):
    assert len({pool.submit(lambda draw: draw(), draw).result() for _ in range(5)}) == 5


def test_a_generator_of_ones_own_is_sent_with_its_state(pool):
    for generator in (random.Random(1), numpy.random.RandomState(1)):
        assert pool.submit(generator.random).result() == generator.random()
