"""The result of a fit."""

from jaxbnp.posterior.partitions import expected_loss, point_partition
from jaxbnp.posterior.report import Report
from jaxbnp.posterior.result import Posterior, load

__all__ = ["Posterior", "Report", "expected_loss", "load", "point_partition"]
