"""Stand-ins for the C++ classes of Slicer's shell. The host imports every file here when it starts.

Subclass a `qt` class. Qt properties are Python properties, members that Slicer lacks start with an underscore, and
signals are listed in `_SIGNALS` and sent with `_emit`. Add a member only after finding it in Slicer's or CTK's headers.
"""

import sys


def exposed(module):
    """Class decorator: make the class a member of `slicer`, `ctk` or `qt`."""

    def expose(cls):
        setattr(sys.modules[module], cls.__name__, cls)
        return cls

    return expose


def stored(name, default):
    """A property that only remembers its value, and takes values of the default's type."""
    kinds = (list, tuple) if isinstance(default, tuple) else type(default)

    def write(self, value):
        if not isinstance(value, kinds):
            raise TypeError(f"{name} takes a {type(default).__name__}, not {value!r}")
        setattr(self, f"_{name}", type(default)(value))

    return property(lambda self: getattr(self, f"_{name}", default), write)


def forwarded(child, name):
    """A property that is the property `name` of the widget in the attribute `child`."""
    return property(
        lambda self: getattr(getattr(self, child), name), lambda self, value: setattr(getattr(self, child), name, value)
    )
