"""Models that a release stored give the results that it recorded. See `fixtures/record.py`."""

import pytest
from fixtures.cases import CASES
from fixtures.record import (
    FIXTURE_DIRECTORY,
    PICKLE,
    collect_results,
    deserialize_model,
    read_expected_results,
    read_fixture,
    serialize_model,
)

# The queries have unseen values on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FORMAT_NUMBERS = sorted(
    int(path.name.removeprefix("format_")) for path in FIXTURE_DIRECTORY.glob("format_*")
)
EXPECTED_RESULTS = {number: read_expected_results(number) for number in FORMAT_NUMBERS}
# After loading, commit db22eb3 did not match a redacted bytes category by its hash. These are the
# results of its model before storing, in which row 1 of the query matches like its neighbors.
for _results in EXPECTED_RESULTS[2]["rare_categories_objects"].values():
    (_query,) = _results["queries"]
    _query["predict"][1], _query["transform"][1], _query["score"] = 1, [1.0, 0.51], -4.18
    _results["after_next_batch"]["inertia_"] = 3.62345679012
parametrize_by_file = pytest.mark.parametrize(
    ("format_number", "case_name", "suffix"),
    [
        (format_number, case_name, suffix)
        for format_number, cases in EXPECTED_RESULTS.items()
        for case_name, results in cases.items()
        for suffix in results
    ],
)


def find_differences(actual, expected, tolerance, path="results"):
    """Yields a message for each difference. Only floats are compared with a `tolerance`."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        for key in expected | actual:
            yield from find_differences(
                actual.get(key), expected.get(key), tolerance, f"{path}.{key}"
            )
    elif isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            yield from find_differences(*pair, tolerance, f"{path}[{index}]")
    else:
        is_equal = type(actual) is type(expected) and (
            actual == pytest.approx(expected, rel=tolerance, abs=tolerance)
            if isinstance(expected, float)
            else actual == expected
        )
        if not is_equal:
            yield f"{path}: expected {expected!r}, got {actual!r}"


def assert_recorded_results(content, format_number, case_name, suffix, content_suffix=None):
    case = CASES[case_name]
    actual = collect_results(case, content, content_suffix or suffix)
    expected = EXPECTED_RESULTS[format_number][case_name][suffix]
    differences = list(find_differences(actual, expected, case.relative_tolerance))
    assert not differences, "\n".join([f"Loaded from {suffix}:", *differences])


def test_every_case_is_recorded():
    assert set().union(*EXPECTED_RESULTS.values()) == set(CASES)


@parametrize_by_file
def test_loaded_model_gives_recorded_results(format_number, case_name, suffix):
    content = read_fixture(format_number, case_name, suffix)
    assert_recorded_results(content, format_number, case_name, suffix)


@parametrize_by_file
def test_pickling_loaded_model_preserves_results(format_number, case_name, suffix):
    estimator = deserialize_model(read_fixture(format_number, case_name, suffix), suffix)
    content = serialize_model(estimator, PICKLE)
    assert_recorded_results(content, format_number, case_name, suffix, content_suffix=PICKLE)


@parametrize_by_file
def test_saving_loaded_model_preserves_results(format_number, case_name, suffix):
    estimator = deserialize_model(read_fixture(format_number, case_name, suffix), suffix)
    # A loaded pickle is saved in each way, and must match the files that the release saved.
    recorded_suffixes = EXPECTED_RESULTS[format_number][case_name].keys()
    for output_suffix in recorded_suffixes - {PICKLE} if suffix == PICKLE else {suffix}:
        content = serialize_model(estimator, output_suffix)
        assert_recorded_results(content, format_number, case_name, output_suffix)
