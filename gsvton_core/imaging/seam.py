"""The optimal vertical seam through a score matrix, by dynamic programming."""

import numpy as np


def find_best_seam(scores: np.ndarray, stiffness: float) -> np.ndarray:
    """Return the column index (H,) in each row of `scores` (H, W) that maximises the total score.

    A shift of n columns between consecutive rows costs `stiffness * n**2`.
    """
    columns = np.arange(scores.shape[1], dtype=np.float32)
    transition_scores = -stiffness * (columns[:, None] - columns) ** 2
    totals, backpointers, column_indices = scores[0], [], np.arange(len(columns))
    for row in scores[1:]:
        candidates = totals + transition_scores
        backpointers.append(candidates.argmax(1))
        totals = row + candidates[column_indices, backpointers[-1]]
    path = [totals.argmax()]
    for predecessors in reversed(backpointers):
        path.append(predecessors[path[-1]])
    return np.array(path[::-1])
