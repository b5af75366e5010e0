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
        heads = network.config.num_attention_heads
        self.layers = nn.ModuleList(_Layer(layer, heads) for layer in network.encoder.layer)

    def forward(self, tokens: Tensor) -> Tensor:
        states: Tensor = self.embeddings(input_ids=tokens)
        for layer in self.layers:
            states = layer(states)
        return states


class _Layer(nn.Module):
    def __init__(self, layer: Any, heads: int) -> None:
        super().__init__()
        attention = layer.attention
        self.heads, self.project = (
            heads,
            _joined(attention.self.query, attention.self.key, attention.self.value),
        )
        self.mix, self.first_norm = attention.output.dense, attention.output.LayerNorm
        self.widen, self.activation = layer.intermediate.dense, layer.intermediate.intermediate_act_fn
        self.narrow, self.second_norm = layer.output.dense, layer.output.LayerNorm

    def forward(self, states: Tensor) -> Tensor:
        query, key, value = self.project(states).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        states = self.first_norm(states + self.mix(attended))
        states = self.second_norm(states + self.narrow(self.activation(self.widen(states))))
        return states


def _joined(*parts: nn.Linear) -> nn.Linear:
    joined = nn.Linear(parts[0].in_features, sum(part.out_features for part in parts), device="meta")
    joined.weight = nn.Parameter(torch.cat([part.weight for part in parts]))
    joined.bias = nn.Parameter(torch.cat([part.bias for part in parts]))
    return joined
