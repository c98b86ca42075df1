"""A matrix that R marks as an inverse, in a running R and in a file."""

import numpy as np
import pandas as pd
import pytest
from r_packages import need, r

import genoval as gv
from genoval.bridge import from_r, to_r

INVERSE = "matrix(c(2, -1, 0, -1, 2, 0, 0, 0, 4), 3, dimnames = rep(list(c('a', 'b', 'c')), 2))"
TRIPLETS = "cbind(Row = c(1, 2, 2, 3), Col = c(1, 1, 2, 3), Value = c(2, -1, 2, 4))"
FORMS = {
    "dense": INVERSE,
    "sparse": f"Matrix::Matrix({INVERSE}, sparse = TRUE)",
    "dense Matrix": f"Matrix::Matrix({INVERSE}, sparse = FALSE)",
    "triplets": f"structure({TRIPLETS}, rowNames = c('a', 'b', 'c'))",
    "table of triplets": f"structure(as.data.frame({TRIPLETS}), rowNames = c('a', 'b', 'c'))",
}
GIVEN = np.array([[2, -1, 0], [-1, 2, 0], [0, 0, 4]])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("mark", ["TRUE", "FALSE"])
def test_the_attribute_says_whether_a_matrix_is_an_inverse(tmp_path, form, mark):
    need("Matrix")
    value = r(f"`attr<-`({FORMS[form]}, 'INVERSE', {mark})")
    r("saveRDS")(value, str(tmp_path / "K.rds"))
    records = pd.DataFrame({"id": list("abc"), "y": [1.0, 2.5, 4.0]})
    for given in (gv.read_relationship(tmp_path / "K.rds"), from_r(value), from_r(to_r(from_r(value)))):
        (used,) = gv.Model("y ~ 1", records, relationship=given).relationship.values()
        np.testing.assert_allclose(used.to_frame(), np.linalg.inv(GIVEN) if mark == "TRUE" else GIVEN, atol=1e-12)


def test_a_written_inverse_is_marked(tmp_path):
    A = gv.pedigree_relationship(pd.DataFrame({"id": ["c", "d"], "sire": "a", "dam": ["b", "c"]}))
    gv.write_relationship(A, tmp_path / "A.rds", inverse=True)
    np.testing.assert_allclose(gv.read_relationship(tmp_path / "A.rds").to_frame(), A.to_frame(), atol=1e-12)
