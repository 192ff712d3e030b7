import json
import runpy
from pathlib import Path

import pytest

import manipkit
from tests.helpers import cli, snapshot
from tests.validation.editor import codes

EXAMPLES = Path(__file__).parents[2] / "examples"
CONTRACT, TACTILE = EXAMPLES / "snapshot-contract.json", "observation.tactile"
example = runpy.run_path(str(EXAMPLES / "snapshot.py"))


def check(tmp_path, change=None, terms=None):
    rows, episodes = example["valid_snapshot"]()
    if change:
        change(rows)
    example["write"](tmp_path / "set", rows, episodes)
    contract = json.loads(CONTRACT.read_text())
    contract["features"][TACTILE] |= terms or {}
    (tmp_path / "contract.json").write_text(json.dumps(contract), "utf-8-sig")
    return manipkit.validate(tmp_path / "set", partial=True, contract=tmp_path / "contract.json")


def test_the_example_passes_and_its_twin_names_all_four_defects(tmp_path):
    for name in ("valid", "broken"):
        example["write"](tmp_path / name, *example[f"{name}_snapshot"]())
    before, options = snapshot(tmp_path / "broken"), ("--partial", "--contract", CONTRACT)
    valid = cli("validate", tmp_path / "valid", *options, "--strict")
    assert valid.returncode == 0
    assert "0 warnings, 2 notes, 1 unknown value." in valid.stdout
    assert "Skipped videos" in valid.stdout

    assert cli("validate", tmp_path / "broken", *options, "--report", tmp_path / "report.json").returncode == 1
    findings = json.loads((tmp_path / "report.json").read_text())["findings"]
    assert {
        (row["code"], row["feature"], row["episode"], row["frame"]) for row in findings if row["severity"] != "note"
    } == {
        ("value-null", "action", 0, 1),
        ("vector-length", "observation.state", 0, 3),
        ("timestamp-repeat", "timestamp", 1, 2),
        ("episode-range", None, 1, None),
    }
    assert snapshot(tmp_path / "broken") == before


@pytest.mark.parametrize("stored", [None, float("nan"), float("inf"), -1e9, 0.0])
def test_a_masked_value_is_unknown_whatever_is_stored(stored, tmp_path):
    result = check(tmp_path, lambda rows: rows[2][TACTILE].__setitem__(1, stored))
    assert (codes(result), result["unknown_values"]) == ([], 1)
    assert any(finding["code"] == "snapshot-null" for finding in result["findings"]) == (stored is None)


@pytest.mark.parametrize(
    ("stored", "code"), [(None, "value-null"), (float("nan"), "value-nonfinite"), (21, "contract-range")]
)
def test_a_value_masked_true_is_checked(stored, code, tmp_path):
    assert codes(check(tmp_path, lambda rows: rows[2][TACTILE].__setitem__(0, stored))) == [code]


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ({"mask": None}, ["value-null"]),
        ({"range": [None, [1.5, 1.2, 0, 0.1]]}, []),
        ({"range": [0, [1.5, 1.1, 0, 0.1]]}, ["contract-range"]),
        ({"shape": [3, 2]}, ["contract-mismatch", "value-null"]),
        ({"mask": "action"}, ["contract-mismatch", "value-null"]),
    ],
)
def test_terms(terms, expected, tmp_path):
    assert codes(check(tmp_path, terms=terms)) == expected


@pytest.mark.parametrize("layout", ["v3.0", "v2.1"])
def test_in_a_whole_dataset_a_masked_null_is_an_error_and_a_masked_number_is_not(editor, tmp_path):
    contract = tmp_path / "contract.json"
    contract.write_text(
        json.dumps({"features": {TACTILE: {"unit": "N", "shape": [2], "meaning": "", "mask": "valid"}}})
    )
    with editor.info() as info, editor.rows() as rows:
        info["features"] |= {TACTILE: {"dtype": "float64", "shape": [2]}, "valid": {"dtype": "bool", "shape": [1]}}
        for row in rows:
            row.update({TACTILE: [row["index"] / 7, 1.0], "valid": row["index"] != 40})
    editor.restat()
    for stored, expected in (([1e9, 1e9], []), (None, ["unknown-null"])):
        with editor.rows() as rows:
            rows[40][TACTILE] = stored
        result = manipkit.validate(editor.root, contract=contract)
        assert (codes(result), result["unknown_values"]) == (expected, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("features: {}", "must be JSON"),
        ('{"features": {"a": {"unit": "m", "shape": [1], "meaning": "", "rnage": [0, 1]}}}', "features/a/rnage"),
        ('{"features": {"a": {"unit": "m", "shape": [1], "meaning": "", "range": [2, 1]}}}', "low is above"),
        ('{"features": {"a": {}, "a": {}}}', "'a' is given twice"),
    ],
)
def test_a_wrong_contract_is_refused_with_the_cause(text, message, tmp_path):
    (tmp_path / "contract.json").write_text(text)
    with pytest.raises(manipkit.UsageError, match=message):
        manipkit.validate(tmp_path, contract=tmp_path / "contract.json")
