"""Between PyTorch networks and ONNX graphs. A graph keeps the parameters' names, so that it can be fine-tuned."""

import onnx
import onnxscript.optimizer
import torch
from onnx import helper, numpy_helper

from recipes.networks.diarizer import DiarizationNetwork
from recipes.networks.layers import BIN_COUNT
from sepcli.models.network import Network, NetworkRole

NETWORK_CLASSES = {NetworkRole.DIARIZER: DiarizationNetwork}
HALF_PREFIX = "float16/"
MIN_HALF_SIZE = 1000  # smaller tensors, such as running variances, stay in float32


def build_example_inputs(frame_count):
    return {"power": torch.rand(1, frame_count, BIN_COUNT) ** 4}


def store_in_half_precision(graph, names):
    """Replace each large initializer among `names` by a float16 one and a Cast, which onnxruntime folds at load."""
    for initializer in graph.initializer:
        values, name = numpy_helper.to_array(initializer), initializer.name
        if name in names and values.size >= MIN_HALF_SIZE:
            initializer.CopyFrom(numpy_helper.from_array(values.astype("float16"), HALF_PREFIX + name))
            graph.node.insert(
                0, helper.make_node("Cast", [HALF_PREFIX + name], [name], to=onnx.TensorProto.FLOAT)
            )


def export_network(role, state):
    """The `Network` with the parameters in the state dictionary `state`."""
    with torch.device("cpu"):
        module, inputs = NETWORK_CLASSES[role]().eval(), build_example_inputs(100)
        module.load_state_dict(state)
        shapes = [{1: torch.export.Dim.DYNAMIC}] * len(inputs)
        program = torch.onnx.export(
            module,
            tuple(inputs.values()),
            input_names=[*inputs],
            dynamic_shapes=shapes,
            optimize=False,
            verbose=False,
        )
    names = set(module.state_dict())
    onnxscript.optimizer.fold_constants(
        program.model,
        should_fold=lambda node: False if any(x and x.name in names for x in node.inputs) else None,
    )
    onnxscript.optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    store_in_half_precision(model.graph, names)
    for part in (model, model.graph, *model.graph.node, *model.graph.initializer, *model.graph.value_info):
        part.ClearField("metadata_props")  # stack traces, with absolute paths
    return Network(role, model.SerializeToString())


def import_network(network):
    """The PyTorch module with the parameters of `network`."""
    module = NETWORK_CLASSES[network.role]()
    stored = {
        initializer.name.removeprefix(HALF_PREFIX): torch.tensor(numpy_helper.to_array(initializer))
        for initializer in onnx.load_from_string(network.graph).graph.initializer
    }
    state = module.state_dict()
    module.load_state_dict(
        {name: stored[name] if state[name].is_floating_point() else state[name] for name in state}
    )
    return module.eval()
