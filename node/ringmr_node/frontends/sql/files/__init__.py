"""Tables that are files, read where they lie."""
