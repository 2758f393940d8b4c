"""Running metrics on rows, wherever they are.

`engine.run` is the way in, and a `source.Source` says where the ranges of scores come from. Rows
that no one memory holds (a memory map, Dask's chunks, the ranks of a training job) all take the
same steps:

1. Sum every part's `histograms.count_keys`, and check the row counts.
2. `plan.plan_ranges` cuts the keys into ranges, asking for finer histograms where rows crowd.
3. `ranges.Ranges` asks the metric which of them it needs. The rows of each are brought together
   (`rows.partition`, `rows.join`) and given to `ranges.summarize`.
4. `Ranges.parts` adds the summaries of the other ranges, which their totals give.
"""
