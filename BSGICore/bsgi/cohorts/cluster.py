"""The workers of a Dask scheduler."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from bsgi.core.version import VERSION
from bsgi.errors import BSGIError, InputError


class Cluster:
    """A connection to a scheduler that someone else started. Workers may come and go."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise InputError('A scheduler needs Dask. Install it with: pip install "dask[distributed]"') from error
        self.crash: type[Exception] = distributed.KilledWorker
        self._address = address
        try:
            self._client = distributed.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
        self._executor = self._client.get_executor(pure=False)

    def capacity(self) -> int:
        try:
            if self._client.status == "running":
                return sum(self._client.nthreads().values())
        except OSError as error:
            raise self._lost() from error
        raise self._lost()

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        return self._executor.submit(_on_same_version, VERSION, function, *arguments)

    def restart(self) -> bool:
        return False  # Dask drops a worker that stops answering, and a task may rightly wait behind other users'

    def close(self) -> None:
        self._client.close()

    def _lost(self) -> BSGIError:
        return BSGIError(f"The scheduler at {self._address} was lost. Finished work is kept: run again to go on.")


def _on_same_version(version: str, function: Callable[..., Any], *arguments: Any) -> Any:
    if version != VERSION:
        raise InputError(f"A worker has BSGI {VERSION} and this machine has {version}. They must be the same.")
    return function(*arguments)
