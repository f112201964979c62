"""A scikit-learn estimator over `fit`."""

import numbers
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxbnp.families import DiagonalGaussian, Gaussian, Product
from jaxbnp.families.defaults import over_rows
from jaxbnp.fit import fit
from jaxbnp.posterior import Posterior
from jaxbnp.posterior.clusters import matched_draws
from jaxbnp.priors import PitmanYor

_FAMILIES = {"full": Gaussian, "diag": DiagonalGaussian}


def _moments(posterior: Posterior, components: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Means [m, d] and covariances [m, d, d], in which a constant column has its value and 0."""
    table, varying = posterior.data, list(range(len(posterior.data.names)))
    if isinstance(posterior.family, Product):
        varying, components = posterior.family.groups[0].positions(table), components["parts"][0]
    count = len(components["mean"])
    means = np.tile(over_rows("max", table.values), (count, 1))
    covariances = np.zeros((count, len(table.names), len(table.names)))
    means[:, varying] = components["mean"]
    if "covariance" in components:
        covariances[:, np.c_[varying], varying] = components["covariance"]
    else:
        covariances[:, varying, varying] = components["sd"] ** 2
    return means, covariances


class DirichletProcessMixture(DensityMixin, BaseEstimator):
    """A Gaussian mixture that samples its posterior, in the place of `BayesianGaussianMixture`.

    It has no `n_components`: the number of clusters is inferred. NaN is a missing value.

    Args:
        covariance_type: "full" or "diag".
        weight_concentration_prior: the concentration, a number or a NumPyro distribution.
        discount: likewise; above 0 the process is Pitman-Yor.
        num_chains, num_warmup, num_samples: as in `jaxbnp.fit`.
        random_state: None, an integer or a `RandomState`.

    Attributes:
        posterior_: the `jaxbnp.Posterior`.
        labels_, n_components_: the point partition, and its number of clusters.
        weights_, means_, covariances_: posterior means for those clusters.
        converged_, n_iter_: the verdict of the diagnostics, and the sweeps of each chain.
    """

    def __init__(
        self,
        *,
        covariance_type: str = "full",
        weight_concentration_prior: Any = 1.0,
        discount: Any = 0.0,
        num_chains: int | None = None,
        num_warmup: int | None = None,
        num_samples: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.covariance_type = covariance_type
        self.weight_concentration_prior = weight_concentration_prior
        self.discount = discount
        self.num_chains = num_chains
        self.num_warmup = num_warmup
        self.num_samples = num_samples
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _rows(self, X: Any, *, reset: bool = False) -> np.ndarray:
        if not reset:
            check_is_fitted(self)
        return validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")

    def _seed(self) -> int:
        if isinstance(self.random_state, numbers.Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.covariance_type not in _FAMILIES:
            raise ValueError(
                f"covariance_type must be 'full' or 'diag', got {self.covariance_type!r}"
            )
        self.posterior_ = posterior = fit(
            self._rows(X, reset=True),
            prior=PitmanYor(self.weight_concentration_prior, self.discount),
            family=_FAMILIES[self.covariance_type](),
            num_chains=self.num_chains,
            num_warmup=self.num_warmup,
            num_samples=self.num_samples,
            seed=self._seed(),
            progress=False,
        )
        self.labels_ = posterior.partition()
        self.n_components_ = int(self.labels_.max()) + 1
        self.converged_ = posterior.converged
        self.n_iter_ = posterior.run.num_warmup + posterior.entropy.shape[1]
        weights, components = matched_draws(self.labels_, posterior.predictive)
        means, covariances = (
            each.reshape(*weights.shape, *each.shape[1:]).mean(0)
            for each in _moments(posterior, components)
        )
        self.weights_, self.means_ = weights.sum(0) / weights.sum(), means
        is_full = self.covariance_type == "full"
        self.covariances_ = covariances if is_full else np.einsum("kii->ki", covariances)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        return self.fit(X).predict(X)

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_proba(X).argmax(1)

    def predict_proba(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        return self.posterior_.predict_proba(rows)

    def score_samples(self, X: Any) -> np.ndarray:
        """The log posterior predictive density of each row."""
        rows = self._rows(X)
        return self.posterior_.log_density(rows)

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Rows from the posterior predictive, and the likeliest cluster of each."""
        check_is_fitted(self)
        rows = self.posterior_.sample(n_samples, self._seed())
        return rows, self.posterior_.predict(rows)
