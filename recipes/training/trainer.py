"""The training loop: a schedule in wall time, checkpoints, and a CUDA graph of the step.

A task is a module with `network`, `weight_decay`, `metric_name`, `generate_batches()`, `validate()`, and a
`forward(*batch)` that returns the loss.
"""

import logging
import time

import torch

from recipes.training.optimizer import Optimizer

WARMUP_STEPS = 200
DECAY_FRACTION = 0.75  # of the training time, over which the learning rate falls linearly to zero
CHECKPOINT_INTERVAL_S = 60.0
EAGER_STEP_COUNT = 3  # before a CUDA graph is captured

logger = logging.getLogger(__name__)


def compile_for_cuda(function):
    return torch.compile(function, dynamic=False) if torch.get_default_device().type == "cuda" else function


def build_autocast():
    """bfloat16 on a GPU, and float32 on a CPU."""
    device_type = torch.get_default_device().type
    return torch.autocast(device_type, torch.bfloat16, enabled=device_type == "cuda", cache_enabled=False)


class Trainer:
    def __init__(self, task, checkpoint_path):
        """Resumes from `checkpoint_path` if it exists."""
        self.task, self.checkpoint_path = task, checkpoint_path
        self.optimizer, self.step_count, self.elapsed_s = Optimizer(task, task.weight_decay), 0, 0.0
        if checkpoint_path.exists():
            state = torch.load(checkpoint_path, map_location=torch.get_default_device())
            task.load_state_dict(state["task"])
            self.optimizer.restore_state(state["optimizer"])
            self.step_count, self.elapsed_s = state["step_count"], state["elapsed_s"]

    def save_checkpoint(self):
        state = {"task": self.task.state_dict(), "optimizer": self.optimizer.get_state()}
        partial_path = self.checkpoint_path.with_suffix(".partial")
        torch.save({**state, "step_count": self.step_count, "elapsed_s": self.elapsed_s}, partial_path)
        partial_path.replace(self.checkpoint_path)

    def run_step(self, batch):
        self.task.zero_grad()
        loss = self.task(*batch)
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def capture_step(self, batch):
        """A function equal to `run_step` for batches of this shape, which on a GPU replays a CUDA graph."""
        if not batch[0].is_cuda:
            return self.run_step
        inputs, graph, stream = [part.clone() for part in batch], torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(EAGER_STEP_COUNT):
                self.run_step(inputs)
        torch.cuda.synchronize()
        with torch.cuda.graph(graph, stream=stream):
            loss = self.run_step(inputs)

        def replay_step(batch):
            torch._foreach_copy_(inputs, list(batch))
            graph.replay()
            return loss.clone()

        return replay_step

    def fit(self, duration_s, peak_learning_rate):
        """Train until `duration_s` have elapsed, earlier runs included."""
        batches, losses = self.task.generate_batches(), []
        run_step = self.capture_step(next(batches))
        start, checkpoint_s = time.monotonic() - self.elapsed_s, self.elapsed_s
        while self.elapsed_s < duration_s:
            self.step_count += 1
            decay = (1 - self.elapsed_s / duration_s) / DECAY_FRACTION
            self.optimizer.learning_rate.fill_(
                peak_learning_rate * min(1, self.step_count / WARMUP_STEPS, decay)
            )
            losses.append(run_step(next(batches)))
            self.elapsed_s = time.monotonic() - start
            if self.elapsed_s >= min(duration_s, checkpoint_s + CHECKPOINT_INTERVAL_S):
                self.task.eval()
                with torch.no_grad(), torch.compiler.set_stance("force_eager"):
                    metric = self.task.validate()
                self.task.train()
                logger.info(
                    f"step {self.step_count}, {self.elapsed_s:.0f} s: loss {torch.stack(losses).nanmean():.3f}, "
                    f"validation {self.task.metric_name} {metric:.2f}"
                )
                self.save_checkpoint()
                losses, checkpoint_s = [], self.elapsed_s
