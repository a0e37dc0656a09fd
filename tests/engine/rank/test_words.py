from dataclasses import astuple

import numpy as np

from ctxgc.engine.rank import words


def test_lines_give_the_same_words_in_blocks_of_any_size(monkeypatch):
    lines = ["12\tdef total(x):\n", "", "    return x + 1\n", "发票已付。", "---\n", "7", "done"]
    whole = words.split_words(lines)
    monkeypatch.setattr(words, "BLOCK_LINES", 2)
    assert all(map(np.array_equal, astuple(words.split_words(lines)), astuple(whole)))
    assert whole.line.tolist() == [0, 0, 0, 2, 2, 2, 3, 3, 3, 3, 6]
