"""The one model that every method gives: a polytopic linear model with an input delay."""
