import pytest
from torch import nn

from classorder.training import networks


@pytest.fixture
def small_network(monkeypatch):
    """In place of `quick`, for tests that train hundreds of steps and hold for any network."""

    def small(last_relu):
        layers = []
        for inputs, outputs in (3, 24), (24, 48):
            layers += [networks.conv_bn(inputs, outputs, 3, 3), nn.ReLU(inplace=True)]
        return networks.Backbone(nn.Sequential(*(layers if last_relu else layers[:-1])), 48)

    monkeypatch.setitem(networks.NETWORKS, "quick", small)
