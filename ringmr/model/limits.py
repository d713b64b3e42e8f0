"""What a node refuses, and why. docs/http.md has the table; what clients check too is beside its format."""

from ringmr.errors import TooLarge

# Bodies, after decompression. A larger one gets 413. Uploads and bucket loads are streams, of any size.
BODY_BYTES_MAX = 64 << 20  # MemoryBudget for a job with its bundle.
RIAK_JOB_BYTES_MAX = 16 << 20  # Its list of inputs travels in the Plan.
DESIGN_BYTES_MAX = 4 << 20
PUBLIC_BODY_BYTES_MAX = 64 << 10  # On a route that needs no token.
NESTING_MAX = 200  # Arrays and objects within one another, in a request. More get 400.

# A compressed stream gets 413 once it is past both of these. Deflate ends near 1030, and logs near 100.
EXPANSION_MAX = 500
EXPANSION_FREE_BYTES = 256 << 20

URL_BYTES_MAX = (
    48 << 10
)  # MemoryBudget for three of the longest keys, percent-encoded. A longer one gets 414.
HEADER_BYTES_MAX = 40 << 10  # MemoryBudget for a value's links. A longer one gets 431,
HEADERS_MAX = 100  # as do more of them,
FIRST_HEAD_BYTES_MAX = 64 << 10  # and a connection's first request if it has more before its body.

# Connections. Either kind is also held to a fifth of the file descriptors. Links from peers are neither.
STRANGERS_MAX = 4096  # Those that have not shown the token. One more closes an old one.
STRANGERS_MEMORY_SHARE = 0.1  # Of --memory. There are no more of them than the longest heads that fit in it.
STRANGER_SECONDS = 10.0  # To finish the TLS handshake and show the token.
CLIENTS_MAX = 4096  # Those that have. One more gets 503.
IDLE_SECONDS = 600.0  # Between two requests.

STALL_SECONDS = 60.0  # A body that falls so far behind the pace below gets 408.
BODY_BYTES_PER_SECOND_MIN = 100
UNREAD_SECONDS = 300.0  # A client that takes none of its reply for so long is dropped.

BODIES_MEMORY_SHARE = 0.15  # Of --memory. Transfers that do not fit go by way of the disk.

# What a worker does for a request, such as loading a job file. Cutting or converting a file has no limit.
CALL_SECONDS_MAX = 120.0  # Then the worker is killed, and the request gets 400.
BATCH_CALL_SECONDS_MAX = 3600.0  # For a user's function on a batch: in a view, or with out_mode="reduce".

UNFINISHED_JOBS_MAX = 2000  # Running and waiting, in the whole ring. One more gets 429,
UNFINISHED_MEMORY_SHARE = 0.2  # as does one whose code takes theirs past this much of --memory and 128 MiB.


def check_expansion(compressed: int, expanded: int) -> None:
    if expanded > EXPANSION_FREE_BYTES and expanded > EXPANSION_MAX * compressed:
        raise TooLarge(
            f"the upload expands to more than {EXPANSION_FREE_BYTES >> 20} MiB and {EXPANSION_MAX} times "
            "its size; send it uncompressed, or with `ringmr put`"
        )
