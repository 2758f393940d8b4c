"""What users keep: pickles, files and data frames."""
