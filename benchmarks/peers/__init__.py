"""The same workloads beside other queues."""
