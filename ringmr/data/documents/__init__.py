"""JSON documents: the types that MongoDB adds to them, and the keys under which they are loaded."""
