"""Each dialect compiles one kind of request to a Plan."""
