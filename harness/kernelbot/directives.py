"""The `#!POPCORN` lines of a submission."""


def client_directives(text: str) -> dict[str, list[str]]:
    """As popcorn-cli reads them: at the start of any line, and the last of a kind wins."""
    found: dict[str, list[str]] = {}
    for line in text.split("\n") if "!POPCORN" in text else ():
        words = line.split() + [""] * 3
        marker, key, values = words[0], words[1], words[2:]
        if marker in ("#!POPCORN", "//!POPCORN") and line.startswith(marker):
            if key.lower() in ("gpu", "gpus"):
                found["gpu"] = list(filter(None, values))
            elif key.lower() == "leaderboard" and values[0]:
                found["leaderboard"] = values[:1]
    return {key: values for key, values in found.items() if values}
