"""`slicer.i18n`, in English."""


def translate(context, text):
    assert isinstance(context, str)
    return tr(text)


def tr(text):
    assert isinstance(text, str), f"Only text can be translated, not {text!r}"
    return text
