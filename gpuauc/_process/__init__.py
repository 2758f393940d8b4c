"""Living in the caller's process: its memory, forks, interrupts, terminal and warnings."""
