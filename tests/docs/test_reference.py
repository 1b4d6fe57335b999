"""The docstrings of the public names: their examples run, and their sections match the code."""

import dataclasses
import doctest
import inspect
import re

import pytest

import bigsub
from bigsub.data.store import Store
from bigsub.estimators.loading import ESTIMATORS
from bigsub.linalg.certificate import ErrorBound
from bigsub.methods.method import settings_of
from bigsub.methods.registry import METHODS

PUBLIC = {name: getattr(bigsub, name) for name in bigsub.__all__}
#: Users are given these, and never construct them.
RETURNED = {"Store": Store, "ErrorBound": ErrorBound}
NAMES = PUBLIC | RETURNED
PUBLIC_METHODS = {
    f"{kind.__name__}.{name}": method
    for kind in (*ESTIMATORS, bigsub.Recognizer)
    for name, method in inspect.getmembers(kind, inspect.isfunction)
    if not name.startswith("_") and method.__module__.startswith("bigsub.")
}
CALLABLES = {name: it for name, it in PUBLIC.items() if name != "BigsubError"} | PUBLIC_METHODS


def docstring(documented):
    """Its own, because `inspect.getdoc` would fall back on a base class's."""
    return inspect.cleandoc(documented.__doc__ or "")


def section(documented, title):
    _, *parts = re.split(r"^(.+)\n-{3,}\n", docstring(documented), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True)).get(title, "")


def entries(documented, title):
    """The type of each name in a section. Each must have a description."""
    found = {}
    for entry in filter(None, re.split(r"\n(?=\S)", section(documented, title).strip())):
        match = re.match(r"(?:\*\*(\w+)|(\w+) : (.+))\n    \S", entry)
        assert match, f"Not in numpydoc form: {entry}"
        found[match[1] or match[2]] = match[3]
    return found


def spelt(default):
    return f"default={default!r}".replace("'", '"')


def failures(text):
    """The reports of the examples that fail. They start with nothing imported."""
    reports = []
    test = doctest.DocTestParser().get_doctest(text, {}, "example", None, 0)
    doctest.DocTestRunner(verbose=False).run(test, out=reports.append)
    return "".join(reports)


@pytest.mark.parametrize("name", NAMES)
def test_the_example_gives_the_output_that_it_shows(name):
    examples = doctest.DocTestParser().get_examples(section(NAMES[name], "Examples"))
    assert any(example.want for example in examples), "It needs an example that shows output."
    assert not any(example.options for example in examples)
    report = failures(docstring(NAMES[name]))
    assert not report, report


def test_a_wrong_output_or_a_missing_import_fails():
    assert not failures(">>> 1 + 1\n2")
    assert "Expected" in failures(">>> 1 + 1\n3")
    assert "NameError" in failures(">>> bigsub.load")


@pytest.mark.parametrize("name", CALLABLES)
def test_the_parameters_are_those_of_the_signature(name):
    parameters = dict(inspect.signature(CALLABLES[name]).parameters)
    parameters.pop("self", None)
    listed = entries(CALLABLES[name], "Parameters")
    assert list(listed) == list(parameters)
    for key, parameter in parameters.items():
        if parameter.default is parameter.empty:
            assert "default" not in (listed[key] or ""), key
        elif callable(parameter.default):
            assert listed[key].endswith("optional"), key
        elif listed[key] != "None":
            assert listed[key].endswith(spelt(parameter.default)), key


@pytest.mark.parametrize("name", [name for name, it in CALLABLES.items() if inspect.isfunction(it)])
def test_a_result_is_described(name):
    has_result = inspect.signature(CALLABLES[name]).return_annotation not in (None, "None")
    assert bool(entries(CALLABLES[name], "Returns")) == has_result


def test_fit_lists_the_settings_of_every_method():
    methods = [kind for kind in METHODS.values() if kind.__module__.startswith("bigsub.")]
    listed = entries(bigsub.fit, "Other Parameters")
    assert set(listed) == {name for kind in methods for name in settings_of(kind)}
    for name, described in listed.items():
        defaults = {getattr(kind(), name) for kind in methods if name in settings_of(kind)}
        if len(defaults) == 1:
            assert described.endswith(spelt(*defaults)), name


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_fitted_attributes_are_listed(kind):
    properties = inspect.getmembers(kind, lambda member: isinstance(member, property))
    fitted = {name for name, _ in properties if name.endswith("_") and not name.startswith("_")}
    assert set(entries(kind, "Attributes")) == fitted | {"n_features_in_", "feature_names_in_"}


def test_the_attributes_of_other_classes_exist():
    assert list(entries(ErrorBound, "Attributes")) == [
        field.name for field in dataclasses.fields(ErrorBound)
    ]
    for kind in (Store, bigsub.Recognizer):
        listed = entries(kind, "Attributes")
        assert listed and all(hasattr(kind, name) for name in listed)


def test_no_docstring_names_a_flag():
    documented = NAMES | PUBLIC_METHODS
    assert not [name for name, it in documented.items() if re.search(r"--[a-z]", docstring(it))]
