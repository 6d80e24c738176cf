"""Reading the samples of earlier formats."""

from typing import Any

import pandas as pd

from invreg.core.saving import migrates
from invreg.formula.migrations import recover_labels
from invreg.sample.local import LocalSample


@migrates("sample", until=1)
def _from_format_1(labels: Any, label_names: list[Any], **state: Any) -> LocalSample:
    if isinstance(labels, tuple):
        index = pd.RangeIndex(*labels)
    else:
        index = pd.MultiIndex.from_arrays(labels) if labels[1:] else pd.Index(labels[0])
    for factor in state["design"].factors():
        recover_labels(factor, state["variables"])
    return LocalSample._from_state(index=index.set_names(label_names), **state)
