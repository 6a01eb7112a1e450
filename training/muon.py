"""The Muon optimizer (Jordan et al., 2024).

torch.optim.Muon always computes in bfloat16, which is very slow on some CPUs.
"""

import torch

MOMENTUM = 0.9
NEWTON_SCHULZ_ITERATIONS = 4
# The coefficients of x, x³ and x⁵ in the polynomial that maps the singular values toward 1.
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)


class Muon(torch.optim.Optimizer):
    """Nesterov momentum in which each update is replaced by the nearest orthogonal matrix.

    The keys "decay" and "mean" are stored in checkpoints.
    """

    def __init__(self, matrices, lr, weight_decay=0.02, dtype=torch.float32):
        super().__init__(matrices, {"lr": lr, "decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for weights in group["params"]:
            momentum_buffer = self.state[weights].setdefault("mean", torch.zeros_like(weights))
            momentum_buffer.lerp_(weights.grad, 1 - MOMENTUM)
            direction = weights.grad.lerp(momentum_buffer, MOMENTUM)
            update = orthogonalize_matrix(direction.to(self._dtype))
            weights.mul_(1 - group["decay"] * group["lr"])
            weights.sub_(update, alpha=group["lr"])


def orthogonalize_matrix(x):
    """Approximate the orthogonal factor of `x` by Newton-Schulz iteration."""
    row_count, column_count = x.shape
    if row_count > column_count:
        return orthogonalize_matrix(x.T).T
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    x = x / (x.norm() + 1e-12)
    for _ in range(NEWTON_SCHULZ_ITERATIONS):
        gram = x @ x.T
        x = linear * x + (quintic * gram @ gram + cubic * gram) @ x
    return x
