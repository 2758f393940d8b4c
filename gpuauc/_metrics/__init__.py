"""What each metric means: pure functions of the backends' records, written in the array API."""
