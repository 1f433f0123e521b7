from raygan.api.status import StatusLine

__all__ = ["StatusLine"]
