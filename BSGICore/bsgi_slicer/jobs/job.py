"""One piece of work in the job process, as its caller sees it."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Self

import slicer
from slicer.i18n import tr as _

from bsgi.core import Progress
from bsgi.errors import BSGIError


class Cancelled(BSGIError):
    """The user cancelled the job, or closed the scene that it was for."""


class Job:
    """Callbacks run on Slicer's main thread, in the order added, and never before the job's starter returns."""

    def __init__(self, request: tuple[Any, ...], outlives_scene: bool, poll: Callable[[], None]) -> None:
        self.request = request
        self.outlives_scene = outlives_scene
        self.finished = False
        self.error: BSGIError | None = None
        self._value: Any = None
        self._poll = poll
        self._callbacks: defaultdict[str, list[Callable[..., Any]]] = defaultdict(list)

    def on_progress(self, callback: Progress) -> Self:
        self._callbacks["progress"].append(callback)
        return self

    def on_part(self, callback: Callable[[Any], object]) -> Self:
        """`callback` gets each value that a generator yields."""
        self._callbacks["part"].append(callback)
        return self

    def on_done(self, callback: Callable[[Any], object]) -> Self:
        """`callback` gets the result, and only if there is one."""
        self._callbacks["done"].append(callback)
        return self

    def then(self, convert: Callable[[Any], Any]) -> Self:
        """Replace the result by `convert(result)`, such as the nodes made from it."""
        return self.on_done(lambda value: setattr(self, "_value", convert(value)))

    def on_finished(self, callback: Callable[[], object]) -> Self:
        """`callback` runs last, however the job ended. `error` then says how."""
        self._callbacks["finished"].append(callback)
        return self

    def cancel(self) -> None:
        """Takes effect at once: nothing more is delivered, while the process stops in its own time."""
        self.finish(Cancelled(_("Cancelled.")))

    def wait(self) -> Any:
        """The result, or the job's error raised. Slicer keeps responding meanwhile."""
        self._poll()
        while not self.finished:
            slicer.app.processEvents()
            time.sleep(0.005)
            self._poll()
        if self.error:
            raise self.error
        return self._value

    def deliver(self, kind: str, value: Any) -> None:
        """Pass on one message from the process. A callback that raises ends the job."""
        if kind == "failed":
            self.finish(value)
        elif kind == "cancelled":
            self.cancel()
        else:
            try:
                self._call_back(kind, value)
            except BSGIError as error:
                self.finish(error)
            except Exception as error:
                self.finish(BSGIError(f"{type(error).__name__}: {error}"))
                raise

    def finish(self, error: BSGIError | None) -> None:
        if self.finished:
            return
        self.finished, self.error, self.request = True, error, ()
        callbacks = self._callbacks["finished"]
        self._callbacks.clear()
        for callback in callbacks:
            callback()

    def _call_back(self, kind: str, value: Any) -> None:
        if kind == "done" and not self.finished:
            self._value = value
        for callback in self._callbacks[kind]:
            if not self.finished:
                callback(self._value if kind == "done" else value)
        if kind == "done":
            self.finish(None)
