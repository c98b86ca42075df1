import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from genoval.common.errors import InputError
from genoval.io.archive import DOCUMENT, load_plain, save_plain

TABLE = pd.DataFrame(
    {
        "text": ["007", None, "é"],
        "objects": pd.Series(["a", np.nan, None], dtype=object),
        "string": pd.array(["a", None, "NA"], dtype="string"),
        "factor": pd.Categorical(["b", None, "a"], ["b", "a", "unused"], ordered=True),
        "numbered": pd.Categorical([2, 1, 2]),
        "date": pd.to_datetime(["2024-01-31", None, "1900-01-01"]),
        "zoned": pd.date_range("2024-03-30", periods=3, tz="Europe/Paris"),
        "age": pd.to_timedelta([1, 2, None], unit="D"),
        "count": pd.array([2**60, None, 0], dtype="Int64"),
        "truth": pd.array([True, None, False], dtype="boolean"),
        "single": np.array([np.nan, np.inf, 0.1], dtype=np.float32),
        "flag": [True, False, True],
    }
)


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.set_index("text"),
        TABLE.set_index(["factor", "date"]),
        TABLE.iloc[:0],
        TABLE[[]],
        TABLE.iloc[[0, 0], [1, 1]],
    ],
)
def test_frames_are_lossless(tmp_path, table):
    save_plain(table, tmp_path / "x")
    pd.testing.assert_frame_equal(load_plain(tmp_path / "x")[0], table, check_exact=True)


def test_values_are_lossless(tmp_path):
    plain = {"array": [None, True, 2**70, -np.inf, "nan", {}], 3: {"$type": 0.1}}
    arrays = [np.eye(2, dtype=np.uint8).T, np.array([["a", None]], dtype=object), np.array(["é"]), np.array(2.0)]
    save_plain([plain, arrays], tmp_path / "x")
    loaded, _ = load_plain(tmp_path / "x")
    assert loaded[0] == plain
    for result, array in zip(loaded[1], arrays, strict=True):
        np.testing.assert_array_equal(result, array, strict=True)


def test_newer_and_damaged_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "new", "w") as archive:
        archive.writestr(DOCUMENT, json.dumps({"version": 99}))
    with pytest.raises(InputError, match="format 99.*Upgrade"):
        load_plain(tmp_path / "new")
    save_plain(np.full(100, 7, dtype=np.uint8), tmp_path / "x")
    whole = (tmp_path / "x").read_bytes()
    for data in (whole[:-30], whole.replace(b"\7\7\7", b"\7\6\7")):
        (tmp_path / "x").write_bytes(data)
        with pytest.raises(InputError, match="may be damaged"):
            load_plain(tmp_path / "x")


def test_other_objects_are_refused_not_pickled(tmp_path):
    with pytest.raises(InputError, match="A set cannot be saved"):
        save_plain([{1}], tmp_path / "x")
    assert not list(tmp_path.iterdir())
