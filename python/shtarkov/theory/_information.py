"""The mean information matrix of one row, and its eigenvalues."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shtarkov._base.arguments import as_numbers
from shtarkov._base.migrations import Stored
from shtarkov._base.native import core, threads_for
from shtarkov._base.types import Floats
from shtarkov._data.checks import as_vector
from shtarkov._run import costs
from shtarkov.theory._arrays import Numbers, unwrapped
from shtarkov.theory._law import Law, LawName


@dataclass(frozen=True)
class Eigenvalues(Stored):
    r"""The spectrum of the mean information matrix. Each field has the shape of ``norm``.

    Attributes
    ----------
    along : float or ndarray
        :math:`\lambda`, the eigenvalue in the direction of the weights.
    across : float or ndarray
        :math:`\phi`, which the other ``d - 1`` directions share.
    log_determinant : float or ndarray
        :math:`\log(\lambda \phi^{d-1})`, which stays finite where the determinant underflows.

    Examples
    --------
    >>> from shtarkov import theory
    >>> round(theory.information_eigenvalues(0, 2, "gaussian").along, 12)
    0.25
    """

    along: Numbers
    across: Numbers
    log_determinant: Numbers


def information_eigenvalues(norm: ArrayLike, d: int, features: LawName = "ball") -> Eigenvalues:
    """The eigenvalues of the mean information matrix at weights of this norm (Lemma 8).

    Parameters
    ----------
    norm : float or array_like
        The norm of the weights, zero or more.
    d : int
        The number of features.
    features : {"ball", "sphere", "gaussian"}
        The law of a row.

    Returns
    -------
    Eigenvalues

    Examples
    --------
    >>> from shtarkov import theory
    >>> theory.information_eigenvalues([0, 5], 3).across.round(5)
    array([0.05   , 0.03008])
    """
    law, norms = Law.checked(d, features), as_numbers(norm, "norm", at_least=0, at_most=1e300)
    threads = threads_for(costs.information_eigenvalues(norms.size))
    logs = core.log_eigenvalues(*law, norms.ravel(), threads)
    along, across = logs.T.reshape(2, *norms.shape)
    return _from_logs(along, across, law)


def large_norm_eigenvalues(norm: ArrayLike, d: int, features: LawName = "ball") -> Eigenvalues:
    r"""The leading terms of `information_eigenvalues` as the norm grows (Lemmas 2 and 8).

    They are multiples of :math:`|w|^{-3}` and :math:`|w|^{-1}`, so the determinant is
    :math:`K_d |w|^{-d-2}`. The relative error is of order :math:`|w|^{-2}`.

    Parameters
    ----------
    norm : float or array_like
        The norm of the weights, above zero.
    d, features
        As in `information_eigenvalues`.

    Returns
    -------
    Eigenvalues

    Examples
    --------
    >>> import math
    >>> from shtarkov import theory
    >>> round(math.exp(theory.large_norm_eigenvalues(1, 2).log_determinant), 6)  # K_2 = 4/9
    0.444444
    """
    law, norms = Law.checked(d, features), as_numbers(norm, "norm", at_least=1e-100)
    if law.signs:
        raise ValueError(
            "on the sphere with d=1 the information falls exponentially, not as a power"
        )
    along, across = law.log_large_norm_factors()
    return _from_logs(along - 3 * np.log(norms), across - np.log(norms), law)


def mean_information(w: ArrayLike, features: LawName = "ball") -> Floats:
    r"""The mean information matrix :math:`\bar B(w) = E[p(1 - p)\, x x^\top]` of equation (21).

    Parameters
    ----------
    w : array_like, shape (d,)
        The weights.
    features : {"ball", "sphere", "gaussian"}
        The law of a row.

    Returns
    -------
    ndarray, shape (d, d)

    Examples
    --------
    >>> from shtarkov import theory
    >>> theory.mean_information([3, 4]).round(4)
    array([[ 0.0267, -0.0117],
           [-0.0117,  0.0199]])
    """
    weights = as_vector(np.atleast_1d(w), "w")
    if len(weights) == 0:
        raise ValueError("w is empty")
    norm = math.hypot(*weights)
    spectrum = information_eigenvalues(norm, len(weights), features)
    projection = np.outer(weights / (norm or 1), weights / (norm or 1))
    return spectrum.across * (np.eye(len(weights)) - projection) + spectrum.along * projection


def _from_logs(along: Floats, across: Floats, law: Law) -> Eigenvalues:
    log_determinant = along + (law.dimension - 1) * across if law.dimension > 1 else along
    return Eigenvalues(*map(unwrapped, (np.exp(along), np.exp(across), log_determinant)))
