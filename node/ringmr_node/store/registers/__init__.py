"""Registers change, so each is a Paxos register on the holders that the layout names."""
