"""Muon for the hidden matrices and AdamW for the other parameters, with no synchronization with the host."""

from collections import defaultdict

import torch

MAX_GRADIENT_NORM = 5.0
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)


def orthogonalize_matrices(matrices):
    """Approximately the nearest semi-orthogonal matrices to `matrices` [N, rows, columns]."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    x = x.bfloat16() if x.is_cuda else x  # bfloat16 is slow on most CPUs
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.mT if is_tall else x).float()


class Optimizer:
    """Set `learning_rate` in place before each step, so that a CUDA graph can replay the step."""

    def __init__(self, module, weight_decay):
        trainable = {
            name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad
        }
        self.parameters, self.weight_decay = list(trainable.values()), weight_decay
        self.learning_rate, self.groups, others = torch.tensor(0.0), defaultdict(list), []
        for name, parameter in trainable.items():
            is_hidden = parameter.ndim > 1 and min(parameter.shape[:2]) >= 8
            is_hidden &= not any(part in name for part in ("bias", "decoders", "class_vectors"))
            (self.groups[tuple(parameter.shape)] if is_hidden else others).append(parameter)
        is_cuda = self.learning_rate.is_cuda
        self.adam = torch.optim.AdamW(
            others, self.learning_rate, (0.9, 0.98), fused=is_cuda, capturable=is_cuda
        )
        self.momenta = [torch.zeros(len(group), *shape) for shape, group in self.groups.items()]

    @torch.no_grad()
    def step(self):
        gradients = [parameter.grad for parameter in self.parameters]
        norm = torch.nn.utils.get_total_norm(gradients)
        torch._foreach_mul_(gradients, (MAX_GRADIENT_NORM / norm).clamp(max=1).nan_to_num(0))
        for gradient in gradients:
            gradient.nan_to_num_(0, 0, 0)
        self.adam.step()
        for group, momentum in zip(self.groups.values(), self.momenta, strict=True):
            gradient = torch.stack([parameter.grad for parameter in group])
            update = orthogonalize_matrices(gradient.lerp(momentum.lerp_(gradient, 0.05), 0.95).flatten(2))
            update = update * (self.learning_rate * 0.2 * max(update.shape[1:]) ** 0.5)  # AdamW's usual RMS
            torch._foreach_mul_(group, 1 - self.learning_rate * self.weight_decay)
            torch._foreach_sub_(group, update.reshape(momentum.shape).contiguous().unbind())

    def get_state(self):
        return {"adam": self.adam.state_dict(), "momenta": self.momenta}

    def restore_state(self, state):
        self.adam.load_state_dict(state["adam"])
        self.adam.param_groups[0]["lr"], self.momenta = self.learning_rate, state["momenta"]
