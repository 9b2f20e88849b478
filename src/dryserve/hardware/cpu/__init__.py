"""What a step costs on CPU cores."""
