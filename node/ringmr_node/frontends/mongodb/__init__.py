"""The runtime for MongoDB's mapReduce."""
