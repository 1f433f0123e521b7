import torch


def assert_same(fast, plain, *leaves, **tolerance):
    """The outputs agree, and so do their gradients for each leaf."""
    torch.testing.assert_close(fast, plain, **tolerance)
    direction = torch.randn_like(plain)
    gradients = [
        torch.autograd.grad(output, leaves, direction, retain_graph=True) for output in (fast, plain)
    ]
    torch.testing.assert_close(*gradients, **tolerance)
