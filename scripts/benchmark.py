"""Time jaxbnp beside its peers on whatever device JAX has.

    python scripts/benchmark.py [section ...]

Times are CPU seconds on a CPU and wall seconds on a GPU. Compilation is left out unless named.
"""

import argparse
import platform

import jax
from benchmarks import answers, families, large, mixtures, priors

SECTIONS = {
    "first-fit": mixtures.report_first_fit,
    "mixing": mixtures.report_mixing,
    "sweeps": mixtures.report_sweeps,
    "families": families.report_families,
    "wide": families.report_wide,
    "recovery": large.report_recovery,
    "scaling": large.report_scaling,
    "cores": large.report_cores,
    "quality": answers.report_quality,
    "summaries": answers.report_summaries,
    "processes": priors.report_processes,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="section", help=", ".join(SECTIONS))
    names = parser.parse_args().sections or SECTIONS
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"unknown section: {', '.join(unknown)}")
    print(
        f"JAX {jax.__version__}, Python {platform.python_version()}, {jax.devices()[0].device_kind}"
    )
    for name in names:
        print(f"\n## {name}\n", flush=True)
        SECTIONS[name]()


if __name__ == "__main__":
    main()
