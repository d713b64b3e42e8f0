"""What a client's text asks for, and the state of a session that it changes. There is no I/O here."""
