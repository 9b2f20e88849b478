"""Okabe and Ito's colours, which the colour-blind can tell apart, and two neutral ones."""

BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
PINK = "#cc79a7"
SKY = "#56b4e9"
RED = "#d55e00"
INK = "#1c2530"
GREY = "#8a95a1"
PALETTE = (BLUE, ORANGE, GREEN, PINK, SKY, INK)  # Red is kept for limits and what fails.
# For a chart with more lines than that, on which the hover names each.
VIOLET, OLIVE, BROWN = "#6a3d9a", "#8f8f00", "#a0744f"
