"""The runtime for Riak's MapReduce."""
