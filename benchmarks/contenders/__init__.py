"""One program per queue under test. Each runs in a process of its own and takes orders from the harness."""
