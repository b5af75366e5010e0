"""The encoder of BERT and its relatives in few steps, since a short text's time goes into calling torch."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

RELATIVES = ("bert", "roberta", "xlm-roberta", "camembert")


class Bert(nn.Module):
    """Texts x tokens, without padding, to their states. It shares the network's weights."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.embeddings = network.embeddings
        self.layers = nn.ModuleList(_Layer(layer, network.config) for layer in network.encoder.layer)

    def forward(self, tokens: Tensor) -> Tensor:
        states: Tensor = self.embeddings(input_ids=tokens)
        for layer in self.layers:
            states = layer.forward(states)
        return states


class _Layer(nn.Module):
    """It calls its parts' `forward`, which spares each the search for hooks."""

    def __init__(self, layer: Any, config: Any) -> None:
        super().__init__()
        attention = layer.attention
        self.heads = config.num_attention_heads
        self.project = _joined(attention.self.query, attention.self.key, attention.self.value)
        self.mix, self.first_norm = attention.output.dense, attention.output.LayerNorm
        self.widen, self.narrow = layer.intermediate.dense, layer.output.dense
        self.second_norm = layer.output.LayerNorm
        self.activation = (
            _gelu_in_place if config.hidden_act == "gelu" else layer.intermediate.intermediate_act_fn
        )

    def forward(self, states: Tensor) -> Tensor:
        heads = self.project.forward(states).view(*states.shape[:2], 3, self.heads, -1)
        query, key, value = heads.permute(2, 0, 3, 1, 4).unbind()
        attended = scaled_dot_product_attention(query, key, value)
        states = _normed(states + self.mix.forward(attended.transpose(1, 2).flatten(2)), self.first_norm)
        wide = self.activation(self.widen.forward(states))
        return _normed(states + self.narrow.forward(wide), self.second_norm)


def _gelu_in_place(x: Tensor) -> Tensor:
    torch.ops.aten.gelu_.default(x.mT)  # a contiguous one goes to oneDNN, whose set-up outlasts a short text
    return x


def _normed(x: Tensor, norm: nn.LayerNorm) -> Tensor:
    return torch.layer_norm(x, norm.normalized_shape, norm.weight, norm.bias, norm.eps)


def _joined(*parts: nn.Linear) -> nn.Linear:
    joined = nn.Linear(parts[0].in_features, sum(part.out_features for part in parts), device="meta")
    joined.weight = nn.Parameter(torch.cat([part.weight for part in parts]))
    joined.bias = nn.Parameter(torch.cat([part.bias for part in parts]))
    return joined
