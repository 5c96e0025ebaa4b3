"""Vector quantisation by recursive bisection, which is much faster than k-means for many codes."""

import numpy as np

_SPLIT_ERROR_RATIO = 0.5  # of the mean squared error per cluster, above which a cluster is split


def cluster_vectors(vectors: np.ndarray, max_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return at most `max_count` centroids (K, D) of `vectors` (N, D), and the labels (N,).

    Each iteration splits the clusters of largest squared error at the mean of their widest axis.
    """
    if len(vectors) <= max_count:
        return vectors, np.arange(len(vectors))
    columns, labels = np.ascontiguousarray(vectors.T), np.zeros(len(vectors), np.intp)
    while True:
        counts = np.bincount(labels)
        means = np.array([np.bincount(labels, column) / counts for column in columns])
        errors = np.array(
            [
                np.bincount(labels, np.square(column - mean[labels]))
                for column, mean in zip(columns, means, strict=True)
            ]
        )
        axes, total_errors = errors.argmax(0), errors.sum(0)
        is_above = columns[axes[labels], np.arange(len(labels))] > means[axes[labels], labels]
        above_counts = np.bincount(labels, is_above)
        is_split = (above_counts > 0) & (above_counts < counts)
        is_split &= total_errors >= _SPLIT_ERROR_RATIO * total_errors.mean()
        ranking = np.argsort(-total_errors, kind="stable")
        split_labels = ranking[is_split[ranking]][: max_count - len(counts)]
        if not len(split_labels):
            return means.T, labels
        new_labels = np.arange(len(counts))
        new_labels[split_labels] = len(counts) + np.arange(len(split_labels))
        labels = np.where(is_above, new_labels[labels], labels)
