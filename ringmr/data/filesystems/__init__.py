"""File systems: finding the files that paths, globs and URLs stand for, and reading and writing their bytes.

`access.access_for` takes the secrets out of paths, `pinning.list_files` lists the files with their versions,
and `opening.open_file` reads one of them in that version. `finding.find` does all three for an upload.
`destinations` and `s3` write. Nothing here knows what the bytes mean, or who reads them.
"""
