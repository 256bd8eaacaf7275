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


def test_only_what_the_initializer_sets_replaces_the_callers_globals(script):
    process = script("""
        class Database:
            def __getstate__(self): return {}
        def size(): return N
        def load():
            global model, added
            model, added = [0] * size(), LIMITS[0]
            TABLE["rows"].append(1)
            database.connection = "open"
        N, LIMITS, TABLE, database, model = 1, [1], {"rows": []}, Database(), None
        with anagrammer.Executor(1, initializer=load) as pool:
            N, LIMITS = 5, [6]
            print(*pool.submit(lambda: (N, size(), LIMITS, model, added, TABLE, database.connection)).result())
    """)
    assert output_of(process) == "5 5 [6] [0] 1 {'rows': [1]} open\n"


def test_arguments_and_methods_see_the_initializers_globals(script):
    process = script("""
        import joblib, threading
        def load():
            global model, lock
            model, lock = "ready", threading.Lock()
        def predict():
            with lock:
                return model
        class Service:
            def predict(self): return predict()
        model = lock = None
        with anagrammer.Executor(1, initializer=load) as pool:
            print(pool.submit(lambda function: function(), predict).result())
            # The lock cannot be pickled, so it must not come back with the class.
            print(pool.submit(lambda service: service.predict(), pool.submit(Service)).result())
            with joblib.parallel_config(backend="anagrammer", pool=pool):
                print(*joblib.Parallel(n_jobs=2)([joblib.delayed(predict)()]))
    """)
    assert output_of(process).split() == ["ready"] * 3


def test_each_call_sees_class_attributes_as_they_were(script):
    process = script("""
        class Config: pass
        def rate(): return Config.rate
        with anagrammer.Executor(1) as pool:
            for Config.rate in (1, 2) * 4:
                print(pool.submit(rate).result(), end="")
    """)
    assert output_of(process) == "12121212"


def test_a_call_does_not_see_what_earlier_ones_did_to_its_variables(script):
    process = script("""
        def count():
            global total
            total += 1
            return total
        def counter(total):
            def count():
                nonlocal total
                total += 1
                return total
            return count
        data, total = [1, 2, 3], 0
        with anagrammer.Executor(1) as pool:
            for function in (lambda: data.pop(), count, lambda: count(), counter(4)):
                print(*{pool.submit(function).result() for _ in range(5)})
    """)
    assert output_of(process).split() == ["3", "1", "1", "5"]


def test_a_large_function_is_unpickled_once_for_each_map(script):
    process = script("""
        class Noisy:
            def __reduce__(self): return print, ("unpickled",)
        noisy, data = Noisy(), list(range(50_000))
        with anagrammer.Executor(1) as pool:
            for _ in range(2):
                print(max(pool.map(lambda _: noisy or data.pop(), range(20), chunksize=1)))
    """)
    assert output_of(process).split() == ["unpickled", "49999"] * 2


def test_a_large_function_in_a_map_may_hold_futures_and_take_large_items(pool):
    array, offset = numpy.arange(2_000_000), pool.submit(bytes, 50_000)
    results = pool.map(lambda item: array[len(item)] + len(offset), [bytes(size) for size in (1, 9000, 70_000)])
    assert list(results) == [50_001, 59_000, 120_000]
