"""Scores that are made tile by tile and never kept: pairs of embeddings, and pixels of images.

Their positives are few. So those are gathered and sorted first, and each negative is then counted
into the gap between two of them, or into a tie with one. That gives the tie table with each run of
negatives merged into one entry, at the run's lowest score. Its ROC curve is the same line.

`tiles.Tiles` is the source, of which `pairs` and `pixels` are the two kinds. `tables` makes the
passes over one, and `ranking` answers questions from them.

`queries` does the same for retrieval, where each query has positives of its own.
"""
