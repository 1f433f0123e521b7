import torch
from hypothesis import strategies as st

from raygan.networks.text_encoder import Text

LENGTHS = st.lists(st.integers(1, 6), min_size=1, max_size=4)


def random(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def random_text(lengths):
    return Text(
        random(len(lengths), 6, 5), random(len(lengths), 5), torch.arange(6) < torch.tensor(lengths)[:, None]
    )


def assert_same(fast, plain, *leaves, **tolerance):
    """The outputs agree, and so do their gradients for each leaf."""
    torch.testing.assert_close(fast, plain, **tolerance)
    direction = torch.randn_like(plain)
    gradients = [
        torch.autograd.grad(output, leaves, direction, retain_graph=True) for output in (fast, plain)
    ]
    torch.testing.assert_close(*gradients, **tolerance)
