"""File systems: finding the files that paths, globs and URLs stand for, and reading and writing their bytes.

`finding.find` gives a `SourceFile` for each, from `local` or `remote`, by the rules of `listing`. Nothing
here knows what the bytes mean, or who reads them.
"""
