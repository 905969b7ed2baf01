"""Qt as Slicer's PythonQt shows it, over PySide6, or over PyQt5 where that is installed.

A Qt property hides its getter, unknown members and keyword arguments are errors, enums are unscoped integers, signals
are checked by signature, and an exception in a slot never reaches the caller.
"""

import enum
import inspect
import traceback
from importlib import import_module
from importlib.util import find_spec
from pathlib import PurePath
from types import ModuleType

BINDING = "PyQt5" if find_spec("PyQt5") else "PySide6"
QtCore, QtGui, QtWidgets = (import_module(f"{BINDING}.{name}") for name in ("QtCore", "QtGui", "QtWidgets"))

slot_errors = []
_classes = {}
_NOT_IN_PYTHONQT = {"Signal", "Slot", "Property", "findChild", "findChildren", "emit", "fontMetrics"}
_ALIASES = {"name": "objectName", "exec_": "exec"}


class Enum(int):
    """An enum or a set of flags: an integer with no `.value`."""

    def __new__(cls, raw):
        self = super().__new__(cls, raw.value if isinstance(raw, enum.Enum) else int(raw))
        self._raw = raw
        return self

    def __or__(self, other):
        return Enum(self._raw | unwrap(other))

    def __and__(self, other):
        return Enum(self._raw & unwrap(other))

    def __invert__(self):
        return Enum(~self._raw)


def _is_qt(kind):
    return kind.__module__.startswith(BINDING)


def wrap(value):
    kind = type(value)
    if kind in (list, tuple):
        return tuple(wrap(item) for item in value)
    if not _is_qt(kind):
        return value
    if isinstance(value, enum.Enum | int) or ("." in kind.__qualname__ and hasattr(value, "__int__")):
        return Enum(value)
    if isinstance(value, QtCore.QObject) and "_proxy" in vars(value):
        return value._proxy
    proxy = object.__new__(proxy_class(kind))
    proxy._adopt(value)
    return proxy


def unwrap(value):
    if isinstance(value, Proxy | Enum):
        return value._raw
    if isinstance(value, list | tuple):
        return [unwrap(item) for item in value]
    if isinstance(value, PurePath) or (type(value).__module__ == "numpy" and not isinstance(value, float | str)):
        raise TypeError(f"PythonQt does not convert {type(value).__name__}: pass a str, int, float or bool")
    return guarded(value) if inspect.isroutine(value) else value


def guarded(slot):
    """`slot`, given as many arguments as it has positional parameters, with its exceptions recorded."""
    room = None
    if inspect.isfunction(slot) or inspect.ismethod(slot):
        code = slot.__code__
        room = None if code.co_flags & inspect.CO_VARARGS else code.co_argcount - inspect.ismethod(slot)

    def call(*arguments):
        try:
            slot(*arguments[:room])
        except Exception:  # noqa: BLE001 - PythonQt prints it and carries on; the host fails the test afterwards
            slot_errors.append(traceback.format_exc())

    return call


def _member(raw, name):
    if name.startswith(("_", "pyqt")) or name in _NOT_IN_PYTHONQT:
        raise AttributeError(f"PythonQt has no {name!r}")
    value = getattr(raw, name)
    if isinstance(value, type):
        raise AttributeError(f"PythonQt's enums are unscoped: leave out {name!r}")
    if not callable(value):
        return wrap(value)
    return lambda *arguments: wrap(value(*map(unwrap, arguments)))


class BoundSignal:
    def __init__(self, owner, signature):
        self._owner, self._signature = owner, signature

    def connect(self, slot):
        return self._owner.connect(self._signature, slot)

    def disconnect(self, slot=None):
        return self._owner.disconnect(self._signature, slot)


class _ProxyType(type):
    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return _member(cls._qt_class, name)


class Proxy(metaclass=_ProxyType):
    """A Qt value such as a size or a table item, and the base of every Qt object."""

    def __init__(self, *arguments):
        self._adopt(self._qt_class(*map(unwrap, arguments)))

    def _adopt(self, raw):
        self._raw = raw

    def __getattr__(self, name):
        return _member(None if name.startswith("_") else self._raw, name)

    def __setattr__(self, name, value):
        cls = type(self)
        is_slicers = cls.__module__.startswith("slicer_host")
        if is_slicers and not name.startswith("_") and not isinstance(inspect.getattr_static(cls, name, 0), property):
            raise AttributeError(f"{cls.__name__} has no property {name!r}, and PythonQt allows no new attribute")
        super().__setattr__(name, value)

    def __eq__(self, other):
        return isinstance(other, Proxy) and self._raw == other._raw

    def __hash__(self):
        return id(self._raw)


class ObjectProxy(Proxy):
    """A QObject. A stand-in subclasses one, lists its own `_SIGNALS` and sends them with `_emit`."""

    _SIGNALS = ()

    def _adopt(self, raw):
        self._raw, self._slots, raw._proxy = raw, {}, self

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        name = _ALIASES.get(name, name)
        if self._qt_property(name):
            getters = (name, f"is{_capital(name)}", f"has{_capital(name)}")
            getter = next((getattr(self._raw, each) for each in getters if hasattr(self._raw, each)), None)
            return wrap(getter() if getter else self._raw.property(name))
        if signatures := [each for each in self._signatures() if each.startswith(f"{name}(")]:
            return BoundSignal(self, signatures[0])
        return _member(self._raw, name)

    def __setattr__(self, name, value):
        name = _ALIASES.get(name, name)
        if name.startswith("_") or not (described := self._qt_property(name)):
            super().__setattr__(name, value)
        elif not described.isWritable():
            raise AttributeError(f"Property {name!r} of {type(self).__name__} is not writable")
        else:
            getattr(self._raw, f"set{_capital(name)}")(unwrap(value))

    def className(self):
        return next(cls.__name__ for cls in type(self).__mro__ if cls.__module__.startswith("slicer_host"))

    def connect(self, signature, slot):
        signature = self._known(signature)
        if signature not in self._slots:
            self._slots[signature] = []
            if signature not in self._SIGNALS:
                self._listen(signature)
        self._slots[signature].append((slot, guarded(slot)))
        return True

    def disconnect(self, signature, slot=None):
        slots = self._slots.get(self._known(signature), [])
        before = len(slots)
        slots[:] = [pair for pair in slots if slot is not None and pair[0] != slot]
        return len(slots) < before

    def _emit(self, signature, *arguments):
        if not self._raw.signalsBlocked():
            for _slot, call in list(self._slots.get(signature, ())):
                call(*arguments)

    def _listen(self, signature):
        name, types = signature.removesuffix(")").split("(")
        count = len(types.split(",")) if types else 0
        signal = getattr(self._raw, name)
        signal = signal[bool] if types == "bool" else signal
        signal.connect(lambda *arguments: self._emit(signature, *wrap(arguments[:count])))

    def _known(self, signature):
        normal = bytes(QtCore.QMetaObject.normalizedSignature(signature).data()).decode()
        if normal not in self._signatures():
            raise AttributeError(f"{type(self).__name__} has no signal {signature!r}")
        return normal

    def _signatures(self):
        cls = type(self)
        if "_all_signals" not in vars(cls):
            meta = self._qt_class.staticMetaObject  # an instance's would take this wrapper with it when deleted
            methods = [meta.method(index) for index in range(meta.methodCount())]
            signals = [each for each in methods if each.methodType() == QtCore.QMetaMethod.MethodType.Signal]
            cls._all_signals = [*cls._SIGNALS, *(bytes(each.methodSignature().data()).decode() for each in signals)]
        return cls._all_signals

    def _qt_property(self, name):
        meta = self._qt_class.staticMetaObject
        index = meta.indexOfProperty(name)
        return meta.property(index) if index >= 0 else None


class WidgetProxy(ObjectProxy):
    def _adopt(self, raw):
        super()._adopt(raw)
        if handler := vars(type(self)).get("resizeEvent"):  # a Python subclass may override a virtual method
            raw.resizeEvent = guarded(lambda event: handler(self, wrap(event)))

    def show(self):
        self.setVisible(True)

    def setVisible(self, visible):
        if visible and self._raw.isWindow():
            slot_errors.append(f"A {type(self).__name__} with no parent was shown, as a window of its own.")
        else:
            self._raw.setVisible(visible)


def _capital(name):
    return name[0].upper() + name[1:]


def proxy_class(qt_class):
    if qt_class not in _classes:
        parent = qt_class.__bases__[0]
        if qt_class is QtCore.QObject:
            base = ObjectProxy
        elif qt_class is QtWidgets.QWidget:
            base = WidgetProxy
        else:
            base = proxy_class(parent) if _is_qt(parent) and parent.__name__.startswith("Q") else Proxy
        _classes[qt_class] = _ProxyType(qt_class.__name__, (base,), {"_qt_class": qt_class, "__module__": __name__})
    return _classes[qt_class]


class _QtModule(ModuleType):
    def __getattr__(self, name):
        for module in (QtCore, QtGui, QtWidgets):
            if name.startswith("Q") and isinstance(found := getattr(module, name, None), type):
                return proxy_class(found)
        raise AttributeError(f"module 'qt' has no attribute {name!r}")


qt = _QtModule("qt")
