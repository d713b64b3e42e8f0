"""Who is in the ring, where things belong on it, and how nodes talk and agree."""
