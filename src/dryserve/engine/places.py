"""Which pool a message of start-up is about."""


def about(place: str, message: str) -> str:
    """Start-up knows of one deployment only. In a list, the message must say which."""
    if place == "deployment":
        return message
    renamed = message.replace("deployment.", f"{place}.")
    return renamed if renamed.startswith(place) else f"{place}: {renamed}"
