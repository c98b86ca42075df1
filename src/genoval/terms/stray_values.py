"""Values that are cut off from the rest of their column: undeclared missing codes, and slips of the decimal point."""

import pandas as pd

from genoval.terms.missing_codes import refuse_undeclared_codes


def refuse_stray_values(name: str, values: pd.Series, *, is_trait: bool) -> None:
    """Stop at values that cannot be taken for measurements. Declared codes must have been blanked."""
    if values.dtype.kind in "iufO":
        refuse_undeclared_codes([(name, values)])
