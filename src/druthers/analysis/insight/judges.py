"""How narrow a board is, on a scale along which votes from new people on new prompts add up."""

import numpy as np

from druthers.core.linalg import squares
from druthers.core.posterior import Population


def precision(board: Population) -> float:
    """From its intervals' mean width, in units of all the noise in a stranger's vote."""
    deviation = np.sqrt(squares(board.mean_root - board.mean_root.mean(axis=0))).mean()
    return float((1.0 + board.mean_personal_variance()) / deviation**2)


def precision_from_votes(board: Population) -> float:
    """Less the prior's, whose variance is that of the means and of what is left about them.

    While the votes are few, each is blurred by the doubt about its lead. That wears off.
    """
    unsure = 1.0 / precision(board)
    return float((1.0 / unsure - 1.0 / (board.mean.var() + unsure)) * (1.0 + 2.0 * unsure))
