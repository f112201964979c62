"""Learn a Pitman-Yor process's concentration and discount from the abundances of species."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

import jaxbnp as bnp


def model(abundances: np.ndarray) -> None:
    concentration = numpyro.sample("concentration", dist.Gamma(2.0, 0.2))
    discount = numpyro.sample("discount", dist.Beta(2.0, 2.0))
    # The partition is observed, so NUTS needs no help.
    numpyro.factor("abundances", bnp.PitmanYor(concentration, discount).log_eppf(abundances))


def main() -> None:
    labels = bnp.processes.chinese_restaurant(jax.random.key(0), 10.0, 0.4, num_customers=5000)
    abundances = np.bincount(labels)
    print(f"{len(abundances)} species among 5,000 simulated at concentration 10 and discount 0.4")
    mcmc = MCMC(
        NUTS(model), num_warmup=500, num_samples=1000, num_chains=4, chain_method="vectorized"
    )
    mcmc.run(jax.random.key(1), abundances)
    mcmc.print_summary()


if __name__ == "__main__":
    main()
