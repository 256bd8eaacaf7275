"""What a function that travels by value finds in its globals, its closure and its classes."""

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
