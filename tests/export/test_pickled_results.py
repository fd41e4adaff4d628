"""The results of the analyses load from pickles. See `fixtures/record_results.py`."""

import gzip
import io
import json
import pickle
from importlib.metadata import version

import matplotlib.figure
import pytest
from fixtures.record import FIXTURE_DIRECTORY
from fixtures.record_results import RESULT_FACTORIES, collect_content

import kentroid


class PublicNameUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("kentroid."), f"the pickle names {module}.{name}"
        return super().find_class(module, name)


def read_result_fixture(name, suffix):
    return gzip.decompress((FIXTURE_DIRECTORY / "results_2" / f"{name}.{suffix}.gz").read_bytes())


def pickle_with_public_names(result):
    return PublicNameUnpickler(io.BytesIO(pickle.dumps(result))).load()


@pytest.mark.parametrize("name", RESULT_FACTORIES)
def test_result_of_format_2_has_recorded_content(name):
    expected = json.loads(read_result_fixture(name, "json"))
    try:
        result = pickle.loads(read_result_fixture(name, "pickle"))
    except Exception as error:
        is_same_environment = all(version(key) == it for key, it in expected["versions"].items())
        if is_same_environment or "kentroid" in str(error):
            raise
        pytest.skip(f"The fixture needs {expected['versions']}: {error}")
    assert collect_content(result) == expected["content"]
    assert collect_content(pickle_with_public_names(result)) == expected["content"]
    if name == "segmentation_dask":
        assert result.labels is None
    if isinstance(result, kentroid.Segmentation):
        assert "renamed" in result.to_html(names={0: "renamed"})
    if isinstance(result, kentroid.Choice):
        assert result.plot(matplotlib.figure.Figure().subplots()).lines


@pytest.mark.parametrize("name", RESULT_FACTORIES)
def test_new_pickle_names_only_public_classes(name):
    result = RESULT_FACTORIES[name]()
    assert collect_content(pickle_with_public_names(result)) == collect_content(result)
