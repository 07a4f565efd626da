"""XLA's threads do not survive a fork, and a process that waits for them waits for ever."""

import os

forked = False


def _after_fork() -> None:
    global forked
    forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
