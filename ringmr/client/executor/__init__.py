"""A `concurrent.futures.Executor` on a ring.

Calls wait in the client. Each batch of them is an ordinary job of one task, and about as many batches are
under way as the ring has workers. A batch is sized from the times of earlier calls, and has a time limit
after which it begins no further call. A job has a result only once it has ended, so the worker also keeps a
journal. From that the client learns which calls came before a slow one, and it sends the later ones again.
"""
