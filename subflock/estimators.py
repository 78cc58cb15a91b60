"""scikit-learn estimators: the same steps that Beam runs, looped over an array."""

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from subflock.models.block import Block, as_matrix
from subflock.models.errors import InputError
from subflock.models.model import NOISE, Model, RowCounts
from subflock.models.p3c.model import P3CModel
from subflock.models.p3c.settings import P3CSettings
from subflock.models.p3c.steps import first_step as first_p3c_step
from subflock.models.rphash.model import RPHashModel
from subflock.models.rphash.settings import ClusterCount, RPHashSettings
from subflock.models.rphash.steps import MeasureStep, first_step, refined
from subflock.models.steps import PassAccumulator, Progress, Step
from subflock.wording import listed


class _Clusterer(ClusterMixin, BaseEstimator):
    random_state: Any

    def _block(self, X: Any, *, reset: bool, sample_weight: Any = None) -> Block:
        # scikit-learn's checks cost more than clustering a small batch, and a plain matrix needs none.
        plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f"
        if (
            reset
            or not plain
            or X.shape[1] != self.n_features_in_
            or hasattr(self, "feature_names_in_")
        ):
            _require_numeric_columns(X)
            X = validate_data(self, X, reset=reset, ensure_all_finite=False)
        weights = None
        if sample_weight is not None:
            weights = check_array(
                sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
            )
            if weights.shape != (len(X),):
                raise InputError(f"sample_weight has the shape {weights.shape}, for {len(X)} rows")
        return Block(as_matrix(X), tuple(getattr(self, "feature_names_in_", ())) or None, weights)

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))


def _require_numeric_columns(X: Any) -> None:
    """scikit-learn's own error would not say which columns of a data frame are at fault."""
    if hasattr(X, "select_dtypes"):
        others = X.infer_objects().select_dtypes(exclude=["number", "bool"]).columns
        if len(others):
            raise InputError(
                f"{listed(list(map(str, others)))} cannot be clustered; "
                'pass frame.select_dtypes("number"), less any ids'
            )


def _finish(state: Progress | Model, block: Block) -> Any:
    """The model, after any further passes over rows that have been checked."""
    while isinstance(state, Progress):
        summary = state.step.empty(block.width)
        state.step.add(summary, block)
        state = state.advance(summary)
    return state


class _Sketched:
    """A pass's summary, and the model that is worked out from it only when someone asks."""

    def __init__(self, step: Step[Any], rows: PassAccumulator, block: Block) -> None:
        self.step, self.rows = step, rows.add_strictly(step, block)

    @cached_property
    def model(self) -> Any:
        return self.rows.advance(self.step)


class RPHash(_Clusterer):
    """streamingRPHash: k-means quality from one pass, in memory that does not grow with the rows.

    Args:
        n_clusters: How many clusters; fewer come out only if there are fewer distinct rows. With
            "auto" the data decides, and may show none.
        metric: "euclidean" or "cosine".
        variant: "adaptive", or "paper" for the method as published.
        scale: Whether to divide each column by its standard deviation.
        noise: Whether scattered rows get the label -1 and pull on no centre. "auto" implies it.
        refine: Passes of Lloyd's iteration that `fit` adds. `partial_fit` makes none.
        random_state: As in scikit-learn.

    Attributes:
        cluster_centers_: One row for each cluster, largest first, in the input's own units.
        labels_: The cluster of each row given to `fit`.
        inertia_: The weighted sum of their squared distances under the metric, noise aside.
        confidence_: With "auto", how clear the gaps between clusters are, from 0 to 1.
        model_: The `RPHashModel`, which can be saved.
        n_features_in_: The number of columns seen in fitting.
        feature_names_in_: Their names, if a data frame with string names was given.

    Example:
        >>> X = np.array([[0.0, 0.0], [0.0, 1.0], [0.0, 2.0], [9.0, 9.0]])
        >>> clusterer = RPHash(n_clusters=2, random_state=0).fit(X)
        >>> clusterer.labels_.tolist()
        [0, 0, 0, 1]
        >>> clusterer.predict([[8.0, 8.0]]).tolist()
        [1]
    """

    def __init__(
        self,
        n_clusters: ClusterCount = 8,
        *,
        metric: str = "euclidean",
        variant: str = "adaptive",
        scale: bool = False,
        noise: bool = False,
        refine: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.variant = variant
        self.scale = scale
        self.noise = noise
        self.refine = refine
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Clusters the rows, forgetting any earlier fit.

        Args:
            X: An array or a numeric data frame of shape (n_samples, n_features).
            y: Ignored.
            sample_weight: The rows' weights, of shape (n_samples,). By default all are 1.

        Returns:
            This estimator.

        Raises:
            ValueError: If a parameter is invalid, or the rows are not all finite numbers.

        Warns:
            UserWarning: If a few columns vary so much that the others hardly count.
        """
        block = self._block(X, reset=True, sample_weight=sample_weight)
        settings = self._settings()
        sketched = _Sketched(self._first_step(settings, block), PassAccumulator(), block)
        if not isinstance(following := refined(sketched.model, settings), Model):
            sketched.model = _finish(sketched.rows.progress(following), block)
        self._sketched = sketched
        if dominant := self.model_.dominant_columns():
            warnings.warn(
                f"{', '.join(dominant[:5])} will decide nearly everything; try scale=True",
                stacklevel=2,
            )
        self.labels_, self.inertia_ = self._measure(block)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Adds rows. Centres are worked out when next read, so a call costs only its own rows.

        This removes `labels_` and `inertia_`, which describe an earlier `fit`.

        Args:
            X: An array or a numeric data frame of shape (n_samples, n_features), with the same
                columns in every call.
            y: Ignored.
            sample_weight: The rows' weights, of shape (n_samples,). By default all are 1.

        Returns:
            This estimator.
        """
        started = hasattr(self, "_sketched")
        block = self._block(X, reset=not started, sample_weight=sample_weight)
        step = self._sketched.step if started else self._first_step(self._settings(), block)
        self._sketched = _Sketched(
            step, self._sketched.rows if started else PassAccumulator(), block
        )
        for stale in ("labels_", "inertia_"):
            self.__dict__.pop(stale, None)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Assigns each row to its nearest centre.

        Args:
            X: An array or a numeric data frame of shape (n_samples, n_features).

        Returns:
            The clusters, of shape (n_samples,). With `noise` or "auto", a row that is beyond every
            cluster's reach gets -1.
        """
        return self.model_.assign(self._block(X, reset=False).values)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Measures how close the rows lie to their centres.

        Args:
            X: An array or a numeric data frame of shape (n_samples, n_features).
            y: Ignored.
            sample_weight: The rows' weights, of shape (n_samples,). By default all are 1.

        Returns:
            Minus the weighted sum of squared distances, noise aside, so that higher is better.
        """
        check_is_fitted(self)
        block = self._block(X, reset=False, sample_weight=sample_weight)
        return -self._measure(block.checked(directional=self.model_.directional))[1]

    @property
    def model_(self) -> RPHashModel:
        """The model of all the rows so far, which can be saved. It is built when first read."""
        check_is_fitted(self)
        model: RPHashModel = self._sketched.model
        return model

    @property
    def cluster_centers_(self) -> np.ndarray:
        """The centres in the input's own units, of shape (clusters, n_features), largest first."""
        return self.model_.centers

    @property
    def confidence_(self) -> float | None:
        """With "auto", from 0 for no gaps between the clusters to 1 for empty ones; else None."""
        return self.model_.confidence

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_sketched")

    def _settings(self) -> RPHashSettings:
        chosen = {
            name: value for name, value in self.get_params().items() if name != "random_state"
        }
        return RPHashSettings(**chosen, seed=self._seed())

    def _first_step(self, settings: RPHashSettings, block: Block) -> Step[Any]:
        step = first_step(replace(settings, refine=0))
        if isinstance(step, MeasureStep):
            return _Sketched(step, PassAccumulator(), block).model.step
        return step

    def _measure(self, block: Block) -> tuple[np.ndarray, float]:
        _, labels, distances = self.model_.locate(block.values, gaps=False)
        squared = np.where(labels == NOISE, 0, distances**2)
        return labels, float(
            squared.sum() if block.weights is None else (squared * block.weights).sum()
        )


class P3C(_Clusterer):
    """P3C+: clusters that live in a few columns, each with a rule. It chooses their number itself.

    Args:
        variant: "adaptive", or a published one: "mvb", "naive", "light" or "original".
        random_state: As in scikit-learn. It chooses the sample.

    Attributes:
        labels_: The cluster of each row given to `fit`, largest first; -1 is noise.
        subspaces_: For each cluster, the indexes of its columns.
        model_: The `P3CModel`, which has the rules and can be saved.
        n_features_in_: The number of columns seen in fitting.
        feature_names_in_: Their names, if a data frame with string names was given.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.random((2000, 6))
        >>> X[:800, [1, 4]] = rng.normal(0.3, 0.02, (800, 2))
        >>> clusterer = P3C(random_state=0).fit(X)
        >>> [columns.tolist() for columns in clusterer.subspaces_]
        [[1, 4]]
    """

    def __init__(self, *, variant: str = "adaptive", random_state: Any = None) -> None:
        self.variant = variant
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Finds the clusters, their columns and their rules.

        Args:
            X: An array or a numeric data frame of shape (n_samples, n_features). NaN is a missing
                value, which counts neither for nor against any cluster.
            y: Ignored.

        Returns:
            This estimator.

        Raises:
            ValueError: If the variant is unknown, a value is infinite or not a number, or a
                published variant would need too many candidate signatures.
        """
        block = self._block(X, reset=True)
        block = block.allowing_gaps().checked()
        step = first_p3c_step(P3CSettings(variant=self.variant, seed=self._seed()))
        self.model_: P3CModel = _finish(Progress(step, block.names, RowCounts(len(block))), block)
        self.labels_ = self.model_.label(block)[0]
        self.subspaces_ = self.model_.subspaces
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Assigns each row to a cluster, or to the noise.

        Args:
            X: An array or a numeric data frame of shape (n_samples, n_features). It may hold NaN.

        Returns:
            The clusters, of shape (n_samples,); -1 is noise.
        """
        check_is_fitted(self)
        return self.model_.assign(self._block(X, reset=False).values)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
