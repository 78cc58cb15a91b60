"""scikit-learn estimators: the same steps that Beam runs, looped over an array."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import check_array, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from subflock.models.block import Block, as_matrix
from subflock.models.errors import InputError
from subflock.models.frames import own_names, require_numeric_columns
from subflock.models.model import Model, RowCounts
from subflock.models.p3c.model import P3CModel
from subflock.models.p3c.settings import P3CSettings
from subflock.models.p3c.steps import first_step as first_p3c_step
from subflock.models.rphash.incremental import LastBatch, Sketched, measure
from subflock.models.rphash.model import RPHashModel
from subflock.models.rphash.settings import ClusterCount, RPHashSettings
from subflock.models.rphash.steps import MeasureStep, first_step, refined
from subflock.models.steps import Progress, Step


class _Clusterer(ClusterMixin, BaseEstimator):
    random_state: Any

    def _block(self, X: Any, *, reset: bool, sample_weight: Any = None) -> Block:
        # scikit-learn's checks cost more than clustering a small batch, and a plain matrix needs none.
        plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f"
        labels: tuple[str, ...] = ()
        if (
            reset
            or not plain
            or X.shape[1] != self.n_features_in_
            or hasattr(self, "feature_names_in_")
        ):
            require_numeric_columns(X)
            labels, formats = own_names(X), get_tags(self).input_tags.sparse and "csr"
            X = validate_data(self, X, reset=reset, accept_sparse=formats, ensure_all_finite=False)
        values = as_matrix(X)
        if labels:  # Later checks know only the names that the model has.
            named = Block(values, labels)
            (named.allowing_gaps() if get_tags(self).input_tags.allow_nan else named).checked()
        weights = None
        if sample_weight is not None:
            weights = check_array(
                sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
            )
            if weights.shape != (count := values.shape[0],):
                raise InputError(f"sample_weight has the shape {weights.shape}, for {count} rows")
        return Block(values, tuple(getattr(self, "feature_names_in_", ())) or None, weights)

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))


def _finish(state: Progress | Model, block: Block) -> Any:
    """The model, after any further passes over rows that have been checked."""
    while isinstance(state, Progress):
        summary = state.step.empty(block.width)
        state.step.add(summary, block)
        state = state.advance(summary)
    return state


class RPHash(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Clusterer):
    """streamingRPHash: k-means quality from one pass, in memory that does not grow with the rows.

    Sparse rows stay sparse. With `noise`, "auto" or the paper variant they are made dense, and
    may have at most 1,024 columns.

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
        cluster_centers_: One row for each cluster, in the input's own units. The largest is first,
            unless `partial_fit` is keeping the numbers of labels that were read.
        labels_: The cluster of each row given to `fit`, or to the last `partial_fit`.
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
            X: An array, a sparse matrix or a numeric data frame, of shape (n_samples, n_features).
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
        sketched = Sketched(self._first_step(settings, block), block)
        if not isinstance(following := refined(sketched.model, settings), Model):
            sketched.model = _finish(sketched.rows.progress(following), block)
        sketched.measures = measure(sketched.model, block)
        self._sketched = sketched
        if dominant := self.model_.dominant_columns():
            warnings.warn(
                f"{', '.join(dominant[:5])} will decide nearly everything; try scale=True",
                stacklevel=2,
            )
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Adds rows. Centres are worked out when next read, so a call costs only its own rows.

        So are `labels_` and `inertia_`, which describe these rows. Once either has been read, the
        clusters keep their numbers in later calls. A dense batch of over 4 MB is not copied: read
        them before changing it.

        Args:
            X: An array, a sparse matrix or a numeric data frame, of shape (n_samples, n_features),
                with the same columns in every call.
            y: Ignored.
            sample_weight: The rows' weights, of shape (n_samples,). By default all are 1.

        Returns:
            This estimator.
        """
        started = hasattr(self, "_sketched")
        block = self._block(X, reset=not started, sample_weight=sample_weight)
        step = self._sketched.step if started else self._first_step(self._settings(), block)
        self._sketched = Sketched(step, block, self._sketched if started else None)
        self._sketched.batch = LastBatch(block)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Assigns each row to its nearest centre.

        Args:
            X: An array, a sparse matrix or a numeric data frame, of shape (n_samples, n_features).

        Returns:
            The clusters, of shape (n_samples,). With `noise` or "auto", a row that is beyond every
            cluster's reach gets -1.
        """
        return self.model_.assign(self._block(X, reset=False).values)

    def transform(self, X: Any) -> np.ndarray:
        """Measures each row's distance from every centre.

        Args:
            X: An array, a sparse matrix or a numeric data frame, of shape (n_samples, n_features).

        Returns:
            Euclidean distances, of shape (n_samples, clusters): with `scale`, in standard
            deviations, and under cosine, between vectors of length one.
        """
        model = self.model_
        values = self._block(X, reset=False).checked(directional=model.directional).values
        return model.distances(values).astype(values.dtype, copy=False)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Measures how close the rows lie to their centres.

        Args:
            X: An array, a sparse matrix or a numeric data frame, of shape (n_samples, n_features).
            y: Ignored.
            sample_weight: The rows' weights, of shape (n_samples,). By default all are 1.

        Returns:
            Minus the weighted sum of squared distances, noise aside, so that higher is better.
        """
        check_is_fitted(self)
        block = self._block(X, reset=False, sample_weight=sample_weight)
        return -measure(self.model_, block.checked(directional=self.model_.directional))[1]

    @property
    def model_(self) -> RPHashModel:
        """The model of all the rows so far, which can be saved. It is built when first read."""
        check_is_fitted(self)
        model: RPHashModel = self._sketched.model
        return model

    @property
    def cluster_centers_(self) -> np.ndarray:
        """The centres in the input's own units, of shape (clusters, n_features)."""
        return self.model_.centers

    @property
    def labels_(self) -> np.ndarray:
        """The cluster of each row given to `fit`, or to the last `partial_fit`; -1 is noise."""
        check_is_fitted(self)
        return self._sketched.measures[0]

    @property
    def inertia_(self) -> float:
        """The weighted sum of those rows' squared distances from their centres, noise aside."""
        check_is_fitted(self)
        return self._sketched.measures[1]

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    @property
    def confidence_(self) -> float | None:
        """With "auto", from 0 for no gaps between the clusters to 1 for empty ones; else None."""
        return self.model_.confidence

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_sketched")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _settings(self) -> RPHashSettings:
        chosen = {
            name: value for name, value in self.get_params().items() if name != "random_state"
        }
        return RPHashSettings(**chosen, seed=self._seed())

    def _first_step(self, settings: RPHashSettings, block: Block) -> Step[Any]:
        step = first_step(replace(settings, refine=0))
        if isinstance(step, MeasureStep):
            return Sketched(step, block).model.step
        return step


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
