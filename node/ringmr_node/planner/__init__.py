"""From a logical graph to a Plan. Pure."""
