"""Export each network from its torch source into `bsgi/models/graphs`: `python tools/export_graphs.py`.

The graphs hold no weights. Run this after changing a network; `Testing/foundation/test_graphs.py` fails until then.
"""

import io
import itertools
import warnings
from dataclasses import replace

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from bsgi.core.files import write_json
from bsgi.detection.networks import MapNetwork, ThesisEnsemble
from bsgi.models.runtime import GRAPHS
from bsgi.mri.learning.network import BreastResNet, warped
from bsgi.mri.learning.recipes import MALIGNANT, OUTPUTS, POOLINGS, SEARCHES
from bsgi.ultrasound.outliner.network import OutlineNetwork

OPSET = 20


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def traced(network, function, inputs):
    """The graph of `function`, for inputs of any size, with the network's weights as named blanks."""
    weights = {name: each for name, each in network.state_dict().items() if each.is_floating_point()}
    network.eval()

    def with_weights(*given):
        for name, weight in zip(weights, given[len(inputs) :], strict=True):
            layer, _, own = name.rpartition(".")
            vars(network.get_submodule(layer))[own] = weight
        return function(*given[: len(inputs)])

    names, stream = [f"input{n}" for n in range(len(inputs))], io.BytesIO()
    sizes = {name: {axis: f"{name}_{axis}" for axis in free} for name, (_, free) in zip(names, inputs, strict=True)}
    examples = (*(torch.rand(shape) for shape, _ in inputs), *(each.clone() for each in weights.values()))
    options = {"input_names": [*names, *weights], "dynamic_axes": sizes, "custom_opsets": {"bsgi": 1}}
    torch.onnx.export(Call(with_weights).eval(), examples, stream, opset_version=OPSET, dynamo=False, **options)
    graph = onnx.load_from_string(stream.getvalue()).graph
    for each in [each for each in graph.input if each.name in weights]:
        graph.input.remove(each)
        blank = graph.initializer.add(name=each.name, dims=weights[each.name].shape, data_type=TensorProto.FLOAT)
        blank.data_location = TensorProto.EXTERNAL
        blank.external_data.add(key="location", value="given-by-the-model")
    return graph


class Builder:
    """Rewrites a graph. `b.Mul(x, 2.0)` adds that operator, and returns the name of its result."""

    def __init__(self, graph):
        self.graph, self.traced, self._count = graph, list(graph.node), itertools.count()
        self.shapes = {each.name: list(each.dims) for each in graph.initializer}
        self.normalised = {}
        del graph.node[:]
        for node in self.traced:
            if node.op_type == "GroupNorm":
                self.group_norm(node)
            else:
                graph.node.append(node)

    def __getattr__(self, operator):
        def add(*inputs, out=None, **attributes):
            names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
            outputs = out or [f"added{next(self._count)}"]
            self.graph.node.append(helper.make_node(operator, names, outputs, **attributes))
            return outputs[-1]

        return add

    def constant(self, value):
        array = np.asarray(value)
        return self.Constant(value=numpy_helper.from_array(array.astype("f4" if array.dtype.kind == "f" else "i8")))

    def group_mean(self, x, node):
        """Rows are summed first, and they in double precision: one long float32 sum would lose most of its digits."""
        (channels,), groups = self.shapes[node.input[1]], settings(node)["groups"]
        rows = self.Cast(self.ReduceMean(x, [4]), to=TensorProto.DOUBLE)
        means = self.Cast(self.ReduceMean(self.Reshape(rows, [1, groups, -1]), [2]), to=TensorProto.FLOAT)
        return by_channel(self, self.Gather(means, np.arange(channels) // (channels // groups), axis=1))

    def group_norm(self, node):
        x, weight, bias = node.input
        centred = self.Sub(x, self.group_mean(x, node))
        variance = self.Add(self.group_mean(self.Mul(centred, centred), node), settings(node)["epsilon"])
        scale = self.Div(by_channel(self, weight), self.Sqrt(variance))
        self.normalised[node.output[0]] = centred, variance, scale
        self.Add(self.Mul(centred, scale), by_channel(self, bias), out=node.output)

    def slopes(self, of, seed, at):
        """The chain rule, from the slopes `seed` of the value `of` back to the value `at`."""
        varies = {at}
        for node in self.traced:
            if node.op_type != "Shape" and varies.intersection(node.input):
                varies.update(node.output)
        found = {of: [seed]}
        for node in reversed(self.traced):
            if node.output[0] in found and node.output[0] != at:
                slopes = self.Sum(*found[node.output[0]])
                for place, name in enumerate(node.input):
                    if name in varies:
                        found.setdefault(name, []).append(self.back(node, place, slopes))
        return self.Sum(*found[at])

    def back(self, node, place, slopes):
        x, y, given = node.input[place], node.output[0], settings(node)
        match node.op_type:
            case "Add":
                return slopes
            case "Relu":
                return self.Mul(slopes, self.Sign(y))
            case "Gemm":
                return self.MatMul(slopes, node.input[1])
            case "Concat":
                width = len(OUTPUTS) // len(node.input)
                return self.Slice(slopes, [place * width], [(place + 1) * width], [1])
            case "ReduceMax":  # equal maxima share the slope
                is_top = self.Cast(self.Equal(x, by_channel(self, y)), to=TensorProto.FLOAT)
                return self.Mul(is_top, self.Div(by_channel(self, slopes), self.ReduceSum(is_top, [2, 3, 4])))
            case "Slice":  # along the last axis
                eye = self.EyeLike(self.ConstantOfShape(self.Expand(self.Shape(x, start=4), [2])))
                return self.MatMul(slopes, self.Slice(eye, *node.input[1:3], [0]))
            case "Conv":
                extra = [stride - 1 for stride in given["strides"]]
                spread = self.ConvTranspose(slopes, node.input[1], output_padding=extra, **given)
                return self.Slice(spread, [0] * 5, self.Shape(x))
            case "MaxPool":
                places = self.MaxPool(x, out=[f"added{next(self._count)}" for _ in "ab"], **given)
                zeros, flat = self.Reshape(self.ConstantOfShape(self.Shape(x)), [-1]), self.Reshape(slopes, [-1])
                added = self.ScatterElements(zeros, self.Reshape(places, [-1]), flat, reduction="add")
                return self.Reshape(added, self.Shape(x))
            case "GroupNorm":
                centred, variance, scale = self.normalised[y]
                scaled = self.Mul(slopes, scale)
                along = self.Div(self.group_mean(self.Mul(scaled, centred), node), variance)
                return self.Sub(self.Sub(scaled, self.group_mean(scaled, node)), self.Mul(centred, along))
        raise NotImplementedError(f"The slopes of {node.op_type} are not written.")


def by_channel(builder, x):
    return builder.Reshape(x, [1, -1, 1, 1, 1])


def settings(node):
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def mri_graph(design, evidence):
    """`BreastResNet.forward`, or its `evidence`. No exporter follows autograd, so `Builder` does the way back."""
    network = BreastResNet(design)

    def both(x):
        return network.late(features := network.early(x)), features

    graph = traced(network, both, [((1, 3, 16, 64, 128), (2, 3, 4))])
    b, (logits, features) = Builder(graph), (each.name for each in graph.output)
    result = logits
    if evidence:
        slopes = [b.slopes(logits, b.constant(np.eye(4)[None, at]), features) for at in MALIGNANT.values()]
        result = b.ReduceSum(b.Mul(b.Relu(b.Concat(*slopes, axis=0)), b.Relu(features)), [1], keepdims=0)
    del graph.output[:]
    graph.output.append(helper.make_tensor_value_info(result, TensorProto.FLOAT, None))
    return graph


def graphs():
    network = MapNetwork()
    yield "map", traced(network, network.map_logits, [((2, 4, 21, 35), (0, 2, 3)), ((2, 2), (0, 1))])
    network = ThesisEnsemble()
    yield "thesis", traced(network, network.forward, [((2, 1, 80, 80), (0,))])
    network = OutlineNetwork()
    yield "outliner", traced(network, network.forward, [((2, 1, 64, 96), (0, 2, 3)), ((2, 2, 16, 24), (0, 2, 3))])
    yield "warp", traced(nn.Module(), warped, [((3, 4, 5, 6), (1, 2, 3)), *(((n, 3), (0,)) for n in (6, 5, 4))])
    for search, pooling in itertools.product(SEARCHES.values(), POOLINGS):
        design = replace(search.design, pooling=pooling)
        yield design.graph, mri_graph(design, evidence=False)
        yield f"{design.graph}-evidence", mri_graph(design, evidence=True)


@torch.onnx.symbolic_helper.parse_args("v", "i", "v", "v", "f", "i")
def group_norm_node(graph, x, groups, weight, bias, epsilon, _cudnn):
    return graph.op("bsgi::GroupNorm", x, weight, bias, groups_i=groups, epsilon_f=epsilon).setType(x.type())


def shorten_names(graph):
    """The exporter's names are most of a graph's bytes."""
    short = {name: f"v{n}" for n, name in enumerate(name for node in graph.node for name in node.output)}
    del graph.value_info[:]
    graph.output[0].name = short[graph.output[0].name]
    for node in graph.node:
        node.ClearField("name")
        for names in (node.input, node.output):
            names[:] = [short.get(name, name) for name in names]


def main():
    warnings.simplefilter("ignore")
    torch.onnx.register_custom_op_symbolic("aten::group_norm", group_norm_node, OPSET)
    GRAPHS.mkdir(exist_ok=True)
    weights = {}
    for name, graph in graphs():
        shorten_names(graph)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9)
        (GRAPHS / f"{name}.onnx").write_bytes(model.SerializeToString())
        weights[name] = {each.name: "x".join(map(str, each.dims)) for each in graph.initializer}
    write_json(GRAPHS / "weights.json", weights)


if __name__ == "__main__":
    main()
