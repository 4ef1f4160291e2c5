"""The reference names every parameter, and every public name is in it."""

from inspect import signature

from numpydoc.docscrape import ClassDoc

from tests.contract.subjects import every


@every()
def test_every_parameter_is_documented_and_constrained(cls):
    parameters = set(signature(cls).parameters)
    documented = {
        name.strip() for entry in ClassDoc(cls)["Parameters"] for name in entry.name.split(",")
    }
    assert documented == parameters
    assert set(cls._parameter_constraints) >= parameters
