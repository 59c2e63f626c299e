"""Tebbens's two methods: halve the operating space until a linear model fits each box."""

from plantfit.identify.segregation.method import segregate

__all__ = ["segregate"]
