"""Everything that touches a database: one Store with the policy, over a thin driver for each dialect."""
