"""Finding the pretrained backbones' weights."""

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from raygan.errors import RayganError
from raygan.files import local_copy, locate
from raygan.networks.backbones import Pretrained
from raygan.settings import PretrainedSettings


def load_pretrained(backbone: Pretrained, sources: PretrainedSettings) -> None:
    """Fill a backbone from a safetensors file or a Hugging Face repository, or say how to supply it."""
    setting = backbone.setting
    source = getattr(sources, setting)
    try:
        backbone.load_pretrained(_read(source))
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        cause = (
            f"it has no tensor {error}"
            if isinstance(error, KeyError)
            else str(error).strip().partition("\n")[0]
        )
        raise RayganError(
            f"Cannot load the weights {source} ({cause}).\n"
            f"Get timm's model.safetensors from huggingface.co and set pretrained.{setting}=FILE.safetensors."
        ) from error


def is_weights_file(source: str) -> bool:
    return source.endswith(".safetensors")


def _read(source: str) -> dict[str, Tensor]:
    if is_weights_file(source):
        file = locate(source)
        return load_file(local_copy(file, file.fs.ukey(file.path)).path)
    from huggingface_hub import hf_hub_download

    return load_file(hf_hub_download(source, "model.safetensors"))
