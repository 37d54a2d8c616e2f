"""A CronJob's schedule, as the API server reads it with robfig/cron's ParseStandard."""

import re

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_DAYS = "sun mon tue wed thu fri sat"
# Each field's name, its least and its greatest value, and the words for its values.
_FIELDS = (
    ("minute", 0, 59, ""),
    ("hour", 0, 23, ""),
    ("day of the month", 1, 31, ""),
    ("month", 1, 12, _MONTHS),
    ("day of the week", 0, 6, _DAYS),
)
_DESCRIPTOR = re.compile(r"@(?:yearly|annually|monthly|weekly|daily|midnight|hourly|every .+)")
_NUMBER = re.compile(r"\+?[0-9]{1,18}")


def unmet_by_schedule(schedule: str) -> str | None:
    """What a schedule must do, if the server cannot parse it."""
    # The server refuses a time zone here only in a schedule that had none, so it is not judged.
    text = re.sub(r"^(?:CRON_)?TZ=\S* (.*)", lambda match: match[1].strip(), schedule, flags=re.DOTALL)
    if text.startswith("@"):
        return None if _DESCRIPTOR.fullmatch(text) else "be five cron fields, or a word such as @daily"
    if len(words := text.split()) != len(_FIELDS):
        return "be five cron fields: minute, hour, day of the month, month and day of the week"
    for word, (name, least, most, names) in zip(words, _FIELDS, strict=True):
        if not all(_is_range(part, least, most, names.split()) for part in word.split(",") if part):
            return f"have a cron {name}: *, or numbers and ranges from {least} to {most}, each with an optional /STEP"
    return None


def _is_range(text: str, least: int, most: int, names: list[str]) -> bool:
    def number(word: str) -> int:
        if word.lower() in names:
            return least + names.index(word.lower())
        return int(word) if _NUMBER.fullmatch(word) else -1

    span, slash, step = text.partition("/")
    if slash and not (_NUMBER.fullmatch(step) and int(step)):
        return False
    ends = span.split("-")
    return ends[0] in ("*", "?") or (len(ends) <= 2 and least <= number(ends[0]) <= number(ends[-1]) <= most)
