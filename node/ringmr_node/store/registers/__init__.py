"""A register is one value that changes by Paxos, on the replicas that the layout names for its key.

Keys are grouped in spaces, such as the jobs or one bucket. `registers` is the interface and retries, `rounds`
and `proposal` are the proposer, and `replica` is the acceptor, which answers only in its own epoch.
`handoff` brings a learner, which is a replica to be, up to date.
"""
