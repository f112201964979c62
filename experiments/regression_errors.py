"""A regression whose errors are a Dirichlet process mixture of normals."""

import functools

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC

import jaxbnp as bnp
from jaxbnp.distributions import nuts_with_gibbs, observe_mixture

ERRORS = bnp.Gaussian(mean=0.0, kappa=0.1, df=4.0, scale=1.0)


def model(x: np.ndarray, y: np.ndarray) -> None:
    # The components' means stand in for an intercept.
    slope = numpyro.sample("slope", dist.Normal(0.0, 2.0))
    concentration = numpyro.sample("concentration", dist.Gamma(2.0, 2.0))
    observe_mixture("errors", bnp.DirichletProcess(concentration), ERRORS, y - slope * x)


def main() -> None:
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = 1.5 * x + rng.normal(0, 0.4, 200) + rng.choice([0, 5], 200, p=[0.8, 0.2])
    kernel = nuts_with_gibbs(functools.partial(model, x, y))
    mcmc = MCMC(kernel, num_warmup=500, num_samples=500, num_chains=8, chain_method="vectorized")
    mcmc.run(jax.random.key(0))
    slopes, ((least_squares, _), covariance) = (
        mcmc.get_samples()["slope"],
        np.polyfit(x, y, 1, cov=True),
    )
    print("True slope      1.5")
    print(f"Mixture errors  {slopes.mean():.3f} +- {slopes.std():.3f}")
    print(f"Least squares   {least_squares:.3f} +- {covariance[0, 0] ** 0.5:.3f}")


if __name__ == "__main__":
    main()
