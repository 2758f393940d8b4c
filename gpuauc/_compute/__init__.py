"""Running a metric on a sample: whole, by key range, by column, or across processes.

`engine.compute` is the way in. Rows that no one memory holds (a memory map, Dask's chunks, the
ranks of a training job) all take the same steps:

1. Sum every part's `histograms.count_keys`, and check the row counts.
2. `plan.plan_ranges` cuts the keys into ranges, asking for finer histograms where rows crowd.
3. `ranges.Ranges` asks the metric which of them it needs. The rows of each are brought together
   (`rows.partition`, `rows.join`) and given to `ranges.summarize`.
4. `Ranges.combine` gives the result.
"""
