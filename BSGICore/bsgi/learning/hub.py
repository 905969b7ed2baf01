"""Published starting weights, fetched from Hugging Face when a user asks for them."""

from pathlib import Path

from bsgi.errors import InputError


def downloaded(model: str) -> Path:
    """The model's weights in the hub's cache."""
    try:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(model, "model.safetensors"))
    except Exception as error:  # no package, no network or no space: the remedy is the same
        raise InputError(
            f"{model} could not be fetched ({error}). Install huggingface_hub, or download "
            f"https://huggingface.co/{model}/resolve/main/model.safetensors and give its path."
        ) from error
