"""The signatures of the public API, and the examples in its docstrings."""

import doctest
import inspect

import numpy as np
import pytest

import cs_image


def get_defaults(function):
    parameters = inspect.signature(function).parameters
    return {name: parameter.default for name, parameter in parameters.items()}


@pytest.mark.slow
@pytest.mark.usefixtures("csimage")  # For its temporary working directory.
@pytest.mark.parametrize("name", cs_image.__all__)
def test_doctests_pass_and_functions_have_annotations_and_an_example(name):
    export = getattr(cs_image, name)
    namespace = vars(inspect.getmodule(export)) | {"np": np}
    for test in doctest.DocTestFinder().find(export, name, globs=namespace):
        assert doctest.DocTestRunner().run(test).failed == 0, test.name
    if inspect.isfunction(export):
        assert ">>>" in export.__doc__
        for parameter in inspect.signature(export).parameters.values():
            assert parameter.annotation is not parameter.empty, parameter.name


def test_reconstruct_has_the_parameters_of_measure_and_recover():
    expected = get_defaults(cs_image.recover) | get_defaults(cs_image.measure)
    del expected["measurements"]
    assert get_defaults(cs_image.reconstruct) == expected
