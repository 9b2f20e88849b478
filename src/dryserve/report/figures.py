"""Where `figure` was first released. It stays so that programs that import it keep working."""

from dryserve.results.figures import figure

__all__ = ["figure"]
