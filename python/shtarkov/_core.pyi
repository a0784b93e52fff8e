"""The functions of `_core_baseline`, `_core_avx2` and `_core_avx512`. See cpp/bindings."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from shtarkov._base.types import Floats
from shtarkov._data.basis import Design
from shtarkov._data.dataset import Dataset

_Complexity: TypeAlias = tuple[Floats, Floats, float]

def available_threads() -> int: ...
def balance_rows(rows: Floats, threads: int) -> Floats: ...
def build_component(
    design: tuple[object, ...],
    held_rows: Floats,
    penalty: Floats,
    precision: Floats,
    scale: float,
    order: float,
    base_share: float,
    positives: float,
    threads: int,
) -> Floats: ...
def complexity_at(complexity: _Complexity, log_variance: float) -> float: ...
def count_perfect(
    rows: tuple[object, ...],
    mixed_sums: Floats,
    mixed_law: Floats,
    is_even: bool,
    seed: int,
    first_draw: int,
    shard_records: int,
    record_draws: int,
    first: int,
    count: int,
    threads: int,
) -> Floats: ...
def count_separable(rows: tuple[object, ...], threads: int) -> float: ...
def draw_in_lanes(
    sampling: tuple[object, ...], described: bool, first: int, count: int, threads: int
) -> Floats: ...
def draw_records(
    sampling: tuple[object, ...], described: bool, first: int, count: int, threads: int
) -> Floats: ...
def fit_ridge(
    problem: tuple[object, ...],
    complexity: _Complexity | None,
    log_variance: float,
    path_tolerance: float,
    tolerance: float,
    threads: int,
) -> tuple[Floats, Floats, float, float, float, float, float, bool]: ...
def losses_at(X: Floats, labels: Floats, counts: Floats | None, weights: Floats) -> Floats: ...
def predict_averaged(
    predictive: tuple[object, ...], X: object, probabilities: bool, threads: int
) -> tuple[Floats, bool]: ...
def propagate_posterior(
    X: Floats, labels: Floats, counts: Floats | None, metric: Floats, start: Floats, threads: int
) -> tuple[Floats, Floats, Floats, float, bool]: ...
def scale_for_penalty(
    X: object, counts: Floats | None, intercept: bool, threads: int
) -> tuple[Floats, Floats, Floats]: ...
def count(
    design: Design,
    steps: NDArray[np.int64],
    spread: Floats,
    label_errors: Floats | None,
    first_table: Floats,
    shard_width: int,
    tolerance: float,
    log_scale: float,
    imbalance: float,
    first: int,
    count: int,
    threads: int,
) -> Floats: ...
def count_conditionally(
    steps: NDArray[np.int64],
    counts: Floats,
    offsets: Floats | None,
    values: list[int],
    threads: int,
) -> Floats: ...
def conditional_spectrum(
    steps: NDArray[np.int64],
    counts: Floats,
    ones: Floats,
    log_odds: Floats,
    class_ends: list[int],
    class_scales: Floats,
    paths: NDArray[np.int64],
    periods: list[int],
    depth: float,
    threads: int,
) -> Floats: ...
def count_first_table(steps: NDArray[np.int64], counts: Floats, threads: int) -> Floats: ...
def enumerate(
    design: Design, shard_bits: int, tolerance: float, first: int, count: int, threads: int
) -> Floats: ...
def enumerate_slice(
    design: Design,
    ones: int,
    labelings: int,
    shard_size: int,
    tolerance: float,
    log_scale: float,
    first: int,
    count: int,
    threads: int,
) -> Floats: ...
def enumerate_terms(
    design: Design, shard_bits: int, tolerance: float, threads: int
) -> tuple[Floats, Floats]: ...
def equalize(design: Design, atoms: Floats, threads: int) -> None: ...
def echelon(X: Floats, threads: int) -> tuple[Floats, list[int]]: ...
def find_scales(X: Floats, intercept: bool, threads: int) -> tuple[list[int], bool, bool, bool]: ...
def hessian(data: Dataset, w: Floats, threads: int) -> Floats: ...
def fit(
    data: Dataset,
    metric: Floats,
    ball: bool,
    log: bool,
    start: Floats | None,
    tolerance: float,
    threads: int,
) -> tuple[Floats, float, float, bool, bool, bool, bool, float]: ...

_Profiles = tuple[Floats, Floats, Floats, float, Floats, Floats, Floats]

def profile(
    data: Dataset,
    penalized: bool,
    start: Floats | None,
    quantile: float,
    intervals: list[int],
    tests: list[list[int]],
    threads: int,
) -> _Profiles: ...
def refit(
    data: Dataset,
    probabilities: Floats,
    start: Floats,
    tolerance: float,
    seed: int,
    first: int,
    count: int,
    threads: int,
) -> Floats: ...
def profile_separated(
    data: Dataset,
    infimum: float,
    signs: list[int],
    quantile: float,
    intervals: list[int],
    tests: list[list[int]],
    threads: int,
) -> _Profiles: ...
def predict_atoms(atoms: Floats, rows: Floats, t: int) -> tuple[float, float, float, float]: ...
def predict_sites(design: Design, t: int, table: Floats) -> float: ...
def fourier_shells(
    design: Design,
    counts: Floats,
    shells: Floats,
    ones: float,
    window_order: int,
    stretch: float,
    sharpness: float,
    pilot: bool,
    first: int,
    count: int,
    threads: int,
) -> Floats: ...
def build_grid(
    design: Design,
    labels: Floats,
    until: int,
    start: Floats,
    depth: float,
    spacing: float,
    blur: float,
    ball: Floats | None,
    budget: int,
    threads: int,
) -> Floats: ...
def least_loss(design: Design, labels: Floats, threads: int) -> tuple[float, float]: ...
def log_eigenvalues(dimension: int, ambient: float, norms: Floats, threads: int) -> Floats: ...
def log_information_integrals(
    dimension: int, ambient: float, epsilon: Floats, horizon: Floats, threads: int
) -> Floats: ...
def log_mean_sum(
    dimension: int, ambient: float, horizon: float, epsilon: float, tolerance: float, threads: int
) -> tuple[float, float]: ...
def median_response(design: Design, table: Floats) -> float: ...
def adopt_outcome(
    design: Design, t: int, sweep: tuple[int, int, int], table: Floats, outcome: Floats
) -> None: ...
def look_ahead(
    design: Design, labels: Floats, sweep: tuple[int, int, int], table: Floats, outcomes: Floats
) -> float: ...
def observe_atoms(atoms: Floats, rows: Floats, t: int, label: bool) -> None: ...
def observe_sites(
    design: Design, labels: Floats, sweep: tuple[int, int, int], table: Floats
) -> None: ...
def polarizer_enumerate(
    angles: Floats, shard_bits: int, first: int, count: int, threads: int
) -> Floats: ...
def polarizer_sample(
    angles: Floats, seed: int, drawn: int, first: int, count: int, threads: int
) -> Floats: ...
def reduce(
    X: Floats, intercept: bool, counts: Floats | None, threads: int
) -> tuple[Floats, Floats, Floats, Floats, Floats, list[int]]: ...
def refit_with_queries(
    design: Design,
    labels: Floats,
    weights: Floats,
    covariance: Floats,
    queries: Floats,
    threads: int,
) -> Floats: ...
def refit_sites(
    design: Design, labels: Floats, sweep: tuple[int, int, int], table: Floats, threads: int
) -> None: ...
def score_subsets(
    columns: Floats,
    gram: Floats | None,
    labels: Floats,
    counts: Floats | None,
    impurity: float,
    members: NDArray[np.int32],
    tolerance: float,
    first: int,
    count: int,
    threads: int,
) -> Floats: ...
def standardize(
    X: Floats, intercept: bool, counts: Floats | None, threads: int
) -> tuple[Floats, Floats, float]: ...
def start_sites(design: Design, precisions: Floats, bounds: Floats) -> Floats: ...

log_weight_of_padding: float
mixture_padding: int
