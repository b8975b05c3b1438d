"""A palette whose first colours suit colour-blind readers. The last, grey, is for "others"."""

from collections.abc import Sequence

COLOURS: Sequence[str] = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"),
    *("#6a51a3", "#8c6d31", "#b8b814", "#252525", "#fb9a99", "#a6a6a6"),
)
