"""The graph network of arXiv:2604.27853: edge convolutions on a fixed graph of nearest neighbours."""

import keras
import numpy as np
import tensorflow as tf

from calograin.estimators import networks
from calograin.estimators.base import Array, Estimator, History, Spread, cache_features
from calograin.estimators.inputs import Inputs, Sample, first_events
from calograin.estimators.papers.mlp import LayerFeatures, OnSum
from calograin.estimators.papers.streaming import Trainer
from calograin.estimators.tensors import HitBatch, Tensor

NEIGHBOURS = 32
CONVOLUTIONS = ((64, 64, 64), (128, 128, 128))
HEAD = (128, 64, 32)
EPOCHS = 100
BATCH = 32
RATE = 5e-4
MOST_NODES = 4096
"""The graph costs the square of its size, so a larger event gives it only its most energetic hits."""
NODES_PER_PIECE = 1024


class EdgeConvolution(keras.layers.Layer):
    """For each node, the mean over its neighbours j of a network on (x_i, x_j - x_i)."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        # The first layer is linear in both ends of an edge, so it runs once per node instead of once per edge.
        self.own, self.difference = keras.layers.Dense(widths[0]), keras.layers.Dense(widths[0], use_bias=False)
        self.rest = [keras.layers.Dense(width, "relu") for width in widths[1:]]

    def call(self, nodes: Tensor, neighbours: Tensor, weights: Tensor) -> Tensor:
        projected = self.difference(nodes)
        edges = tf.nn.relu((self.own(nodes) - projected)[:, None] + tf.gather(projected, neighbours))
        edges = tf.reshape(edges, [-1, self.own.units])
        for layer in self.rest:
            edges = layer(edges)
        edges = tf.reshape(edges, [-1, NEIGHBOURS, self.rest[-1].units])
        return tf.reduce_sum(edges * weights[..., None], axis=1)


def padded(hits: HitBatch) -> tuple[Tensor, Tensor]:
    """Shape (events, nodes, 4): energy and position, from the most energetic hit down. Then which nodes are real."""
    counts = tf.cast(hits.sums(tf.ones_like(hits.energy))[:, 0], tf.int32)
    places = tf.range(tf.maximum(tf.reduce_max(counts), NEIGHBOURS + 1))
    real = places < counts[:, None]
    # Padding points at one more row, which also lets an event with no hits be gathered from.
    rows = tf.where(real, tf.cumsum(counts, exclusive=True)[:, None] + places, tf.size(hits.energy))
    table = tf.concat([tf.concat([hits.energy[:, None], hits.position], axis=1), tf.zeros([1, 4])], axis=0)
    ranked = tf.where(real, tf.gather(table[:, 0], rows), -1e30)
    order = tf.math.top_k(ranked, tf.minimum(tf.size(places), MOST_NODES)).indices
    chosen = tf.gather(tf.reshape(rows, [-1]), order + tf.range(hits.events)[:, None] * tf.size(places))
    return tf.gather(table, chosen), tf.cast(chosen < tf.size(hits.energy), tf.float32)


def nearest(position: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """Each node's k = min(32, N/2) nearest others, as rows of the flattened nodes, and their weights in a mean."""
    nodes = tf.shape(real)[1]
    # Whole numbers of 1/8 mm make the many equal distances of a grid exactly equal in every runtime.
    distance = tf.add_n([tf.square(x[:, :, None] - x[:, None]) for x in tf.unstack(tf.round(8 * position), 3, axis=2)])
    itself = tf.cast(tf.range(nodes)[:, None] == tf.range(nodes), tf.float32)
    neighbours = tf.math.top_k(-distance - 1e30 * (1 - real[:, None] + itself), NEIGHBOURS).indices
    neighbours += tf.range(tf.shape(real)[0])[:, None, None] * nodes
    k = tf.minimum(tf.floor(tf.reduce_sum(real, axis=1) / 2), float(NEIGHBOURS))[:, None, None]
    weights = tf.cast(np.arange(NEIGHBOURS, dtype=np.float32) < k, tf.float32) / tf.maximum(k, 1.0) * real[..., None]
    return tf.reshape(neighbours, [-1, NEIGHBOURS]), tf.reshape(weights, [-1, NEIGHBOURS])


class GraphNetwork(keras.Model):
    def __init__(self) -> None:
        super().__init__()
        self.convolutions = [EdgeConvolution(widths) for widths in CONVOLUTIONS]
        self.head = [keras.layers.Dense(width, "relu") for width in HEAD]
        self.head.append(keras.layers.Dense(1, kernel_initializer="zeros"))

    def call(self, nodes: Tensor, position: Tensor, real: Tensor, features: Tensor) -> Tensor:
        neighbours, weights = nearest(position, real)
        x = tf.reshape(nodes, [-1, 4])
        for convolution in self.convolutions:
            x = convolution(x, neighbours, weights)
        x = tf.reduce_sum(tf.reshape(x, [tf.shape(real)[0], -1, CONVOLUTIONS[-1][-1]]), axis=1)
        x = tf.concat([x / tf.maximum(tf.reduce_sum(real, axis=1, keepdims=True), 1.0), features], axis=1)
        for layer in self.head:
            x = layer(x)
        return x


def similar_sizes(inputs: Inputs) -> list[Array]:
    """Events of like size go together, so that little is padding."""
    counts = np.maximum(np.diff(inputs.offsets), NEIGHBOURS + 1)
    order, pieces = np.argsort(-counts, kind="stable"), []
    while len(order):
        piece, order = np.split(order, [max(1, NODES_PER_PIECE // counts[order[0]])])
        pieces.append(piece)
    return pieces


class Dgcnn(Estimator):
    def fit(self, sample: Sample) -> History:
        self._features = LayerFeatures(self.layout)
        features, truth = cache_features(self._features, sample)
        self._standardise = networks.Standardise(features)
        self._on_sum = OnSum(self.layout, features, truth)
        example, _ = first_events(sample, 100_000)
        self._standardise_nodes = networks.Standardise(np.column_stack([example.energy, example.position]))
        self._network = GraphNetwork()
        self._estimate(HitBatch.of(example.between(0, 1)))

        trainer = Trainer(self._estimate, sample, similar_sizes)
        epochs = self.epochs(EPOCHS)
        rate = keras.optimizers.schedules.CosineDecay(RATE, epochs * max(1, len(truth) // BATCH))
        best = networks.BestWeights(self._network)
        variables = self._network.trainable_variables
        for loss in trainer.epochs(epochs, BATCH, keras.optimizers.Adam(rate), variables, networks.huber):
            best.record(loss, float(np.mean(networks.huber(*trainer.validation()))))
        history = best.restore()
        self._spread = Spread(*trainer.validation())
        return history

    def _estimate(self, hits: HitBatch, training: bool = False) -> Tensor:
        nodes, real = padded(hits)
        features = self._features(hits)
        output = self._network(self._standardise_nodes(nodes), nodes[..., 1:], real, self._standardise(features))
        return self._on_sum(features, output)

    def __call__(self, hits: HitBatch) -> tuple[Tensor, Tensor]:
        energy = self._estimate(hits)
        return energy, self._spread(energy)
