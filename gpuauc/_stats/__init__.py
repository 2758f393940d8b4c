"""Uncertainty, calibration and drift: functions of the backends' records, in the array API."""
