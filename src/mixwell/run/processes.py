"""A Python process of our own, to which work that holds the GIL can be handed.

One from `multiprocessing` would run the user's script again, or be forked among XLA's threads.
"""

import contextlib
import gc
import io
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_ALIGNMENT, _SMALL_BYTES = 16, 2**12

# Results go through a nameless file, which the process has as its stderr. Reading a pipe would take
# the GIL for every few kilobytes. The work is not done on the main thread, from which every call of
# machine code would be handed to another.
_START = """
import gc, os, pickle, sys, threading
gc.disable()
signals, results = os.dup(1), os.dup(2)
for stream in 1, 2:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
sys.path[:] = pickle.load(sys.stdin.buffer)
from mixwell.run.processes import serve
(thread := threading.Thread(target=serve, args=(signals, results))).start()
thread.join()
"""


class Process:
    """Makes one series of calls. It ends with its parent, and does not hear Ctrl-C."""

    def __init__(self) -> None:
        self._results = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._results,
            start_new_session=True,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Its threads spin when they start.
        )
        self._send(sys.path)

    def map(self, function: Callable[[bytes], Any], tasks: Iterator[bytes]) -> Iterator[Any]:
        """`function` of each task, in order. An `OSError` says that the process has ended.

        Tasks are sent one ahead, so that the process need not wait while a result is read.
        """
        self._send(function)
        self._send(task := next(tasks, None))
        while task is not None:
            self._send(task := next(tasks, None))
            yield self._receive()

    def _receive(self) -> Any:
        assert self._child.stdout is not None
        if self._child.stdout.read(1) != b"\0":
            raise OSError("The process has ended.")
        self._results.seek(0)
        sizes = pickle.load(self._results)
        # The result's arrays are views of this one, so nothing is copied again.
        whole, buffers = np.empty(sum(sizes) + _ALIGNMENT * len(sizes), np.uint8), []
        for size in sizes:
            buffers.append(whole[:size])
            self._results.readinto(buffers[-1].data)
            whole = whole[size + -size % _ALIGNMENT :]
        return pickle.loads(buffers[0].data, buffers=buffers[1:])

    def kill(self) -> None:
        """From any thread."""
        self._child.kill()

    def close(self) -> None:
        self.kill()
        with contextlib.suppress(OSError), self._results, self._child:
            pass

    def _send(self, thing: object) -> None:
        assert self._child.stdin is not None
        pickle.dump(thing, self._child.stdin)
        self._child.stdin.flush()


def serve(signals: int, results: int) -> None:
    """In the process: the other end of one `map`."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, x: Any) -> Any:
            """NumPy's own way takes several times as long for a small array, and more memory."""
            if type(x) is np.ndarray and x.nbytes < _SMALL_BYTES and x.dtype.kind in "biuf":
                return np.ndarray, (x.shape, x.dtype, bytearray(x.tobytes()))
            return super().reducer_override(x)

    function, task = pickle.load(sys.stdin.buffer), pickle.load(sys.stdin.buffer)
    gc.freeze()  # Or collections would go through all that has been imported.
    gc.enable()
    with open(results, "wb") as file:
        while task is not None:
            buffers: list[pickle.PickleBuffer] = []
            Pickler(head := io.BytesIO(), 5, buffers.append).dump(function(task))
            parts = [head.getbuffer(), *(buffer.raw() for buffer in buffers)]
            # The next task is sent only when the last result has been read.
            task = pickle.load(sys.stdin.buffer)
            file.seek(0)
            pickle.dump([part.nbytes for part in parts], file)
            file.writelines(parts)
            file.flush()
            os.write(signals, b"\0")
