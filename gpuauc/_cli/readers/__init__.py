"""Files of predictions as arrays.

Every refusal is a `ValueError` of one line that names the cause and, if there is one, the flag
that resolves it. Rows are counted from 1, without the header or blank lines.
"""
