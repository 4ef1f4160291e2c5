"""The ranges that parameters of several families share."""

from numbers import Integral, Real

from skiw.core.sklearn_private import Interval

COUNT = Interval(Integral, 1, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
