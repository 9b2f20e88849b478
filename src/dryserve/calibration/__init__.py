"""Fitting the constants to measurements, and checking predictions against them."""
