"""Who is in the ring, where things belong on it, and how nodes talk and agree.

A node has two pictures of the ring. Its `View` comes from gossip, may be stale or wrong, and places only what
can be made again or found by asking. The `Layout` is agreed by Paxos, has one value for each epoch, and names
the replicas of each partition. Nothing that a node read or wrote is told to a peer before `Database.sync`.
"""
