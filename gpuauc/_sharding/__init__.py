"""Cutting work by key range, for rows that no one memory holds.

Wherever the rows are (a memory map, Dask's chunks, the ranks of a training job), the steps are:

1. Sum every part's `histograms.count_keys`, and check the row counts.
2. `plan.plan_ranges` cuts the keys into ranges, asking for finer histograms where rows crowd.
3. For each of `combine.open_ranges`, bring its rows together (`rows.partition`, `rows.join`) and
   call `combine.count_range`.
4. `combine.combine` gives the metric.
"""
