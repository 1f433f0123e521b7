"""Finding the pretrained backbones' weights."""

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from raygan.errors import RayganError
from raygan.files import local_copy, locate
from raygan.networks.backbones import Pretrained
from raygan.settings import PretrainedSettings


def pretrained_in(network: nn.Module) -> list[Pretrained]:
    return [module for module in network.modules() if isinstance(module, Pretrained)]


def load_pretrained(backbone: Pretrained, sources: PretrainedSettings, cure: str = "") -> None:
    """Fill a backbone from a safetensors file or a Hugging Face repository, or say how to supply it."""
    setting = backbone.setting
    source = getattr(sources, setting)
    try:
        backbone.load_pretrained(load_file(weights_path(source, backbone.filename)))
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        cause = (
            f"it has no tensor {error}"
            if isinstance(error, KeyError)
            else str(error).strip().partition("\n")[0]
        )
        cure = cure or f"set pretrained.{setting}=FILE.safetensors"
        raise RayganError(
            f"Cannot load the weights {source} ({cause}).\n"
            f"Get its {backbone.filename} from huggingface.co and {cure}."
        ) from error


def is_weights_file(source: str) -> bool:
    return source.endswith(".safetensors")


def weights_path(source: str, filename: str) -> str:
    """A local file with the weights that a file, a folder or a Hugging Face repository holds."""
    if is_weights_file(source) or locate(source).is_dir():
        file = locate(source) if is_weights_file(source) else locate(source) / filename
        return local_copy(file, file.fs.ukey(file.path)).path
    from huggingface_hub import hf_hub_download

    return hf_hub_download(source, filename)
