"""``examples/score_records.rs`` gives the labels of Python, from a file that Python saved."""

import json
import shutil
import subprocess
from pathlib import Path

import narwhals.stable.v2 as nw
import pytest
from fixtures.cases import CASES

from kentroid import load

ROOT = Path(__file__).parents[2]
CASE_NAMES = [
    "columns_binary",
    "fixed_kprototypes",
    "identifiers_excluded",
    "kmeans_weighted_frame",
    "kmedoids_gower",
    "kmedoids_great_circle",
    "kmedoids_hamming_table",
    "kprototypes_frequencies",
    "kprototypes_missing_category",
    "kprototypes_zero_weights",
    "limits_kprototypes",
    "rare_categories_hashed",
    "rare_categories_removed",
    "text_date_formats",
    "text_date_orders",
    "text_numbers",
    "text_spellings",
    "text_units",
]

pytestmark = [
    pytest.mark.skipif(shutil.which("cargo") is None, reason="cargo is not installed"),
    # The queries have unseen values on purpose.
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


@pytest.fixture(scope="module")
def executable():
    """`cargo test` builds the example too, so this compiles nothing in `make test`."""
    command = ["cargo", "build", "--example", "score_records", "--message-format", "json"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    messages = map(json.loads, result.stdout.splitlines())
    return next(message["executable"] for message in messages if message.get("executable"))


def run_example(executable, directory, records_text):
    (directory / "records.json").write_text(records_text)
    command = [executable, "model.json", "records.json"]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("case_name", CASE_NAMES)
def test_example_gives_same_labels(case_name, executable, tmp_path):
    case = CASES[case_name]
    case.fit_estimator().save(tmp_path / "model.json")
    records = nw.from_native(case.queries[0]).rows(named=True)
    # JSON has no NaN and no dates.
    records = json.loads(json.dumps(records, default=str), parse_constant=lambda _: None)
    expected = load(tmp_path / "model.json").predict(records).tolist()
    for text in (json.dumps(records), "\n".join(map(json.dumps, records))):
        result = run_example(executable, tmp_path, text)
        assert result.returncode == 0, result.stderr
        assert list(map(int, result.stdout.split())) == expected


def test_example_reports_invalid_input(executable, tmp_path):
    path = tmp_path / "model.json"
    CASES["input_records"].fit_estimator().save(path)
    result = run_example(executable, tmp_path, '{"age": "old", "home": "own"}')
    assert (result.returncode, result.stdout) == (1, "")
    assert "Column 'age' is read as numbers, but holds 'old'" in result.stderr
    path.write_text(path.read_text().replace("rent", "tent"))
    assert "edited or damaged" in run_example(executable, tmp_path, "[]").stderr
