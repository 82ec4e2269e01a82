import pytest
import torch
import torch.nn.functional as F

from collannot_torch.features.backbones.musicnn.layers import TemporalFilters, TimbralFilters, TimeConvolution


def convolve_then_pool(layer, patches):
    """The layer as musicnn defines it, with TensorFlow's padding in time."""
    frames = layer.kernel.shape[1]
    padded = F.pad(patches[:, None], (0, 0, (frames - 1) // 2, frames // 2))
    responses = F.conv2d(padded, layer.kernel[:, None], layer.activation.bias).relu().movedim(1, -1)
    return (responses * layer.activation.scale + layer.activation.shift).amax(2)


@pytest.mark.parametrize("frames", [1, 40, 187])
@pytest.mark.parametrize(
    ("kind", "size"), [(TimbralFilters, 38), (TimbralFilters, 67), (TemporalFilters, 32), (TemporalFilters, 128)]
)
def test_pooled_filters_and_their_gradients_equal_a_plain_convolution(kind, size, frames):
    layer = kind(4, size).double()
    with torch.no_grad():
        layer.activation.scale.copy_(torch.tensor([2.0, -0.5, 0.3, -1.0]))
        layer.activation.bias.copy_(torch.tensor([-1.0, 2.0, 0.5, 3.0]))
        layer.activation.shift.normal_()
    patches = torch.randn(2, frames, 96, dtype=torch.float64, requires_grad=True)
    outputs = layer(patches), convolve_then_pool(layer, patches)
    ours, plain = ((output, *torch.autograd.grad(output.sum(), [patches, *layer.parameters()])) for output in outputs)
    torch.testing.assert_close(ours, plain, rtol=1e-4, atol=1e-4)


def test_time_convolution_equals_conv1d():
    layer, values = TimeConvolution(5, 3), torch.randn(2, 20, 5)
    expected = F.conv1d(values.mT, layer.linear.weight.view(3, 7, 5).mT, padding=3).relu().mT
    torch.testing.assert_close(layer(values), expected)
