"""Finds e-mail addresses and payment card numbers, which applications put into their prompts."""

import re
from collections.abc import Iterator

# As in masking.py, each pattern starts with a literal or a small class and is bounded, so a search takes linear time.
_DOMAIN = re.compile(r"@(?!\dx\.)(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,24}+")  # not "icon@2x.png"
_MAILBOX_REVERSED = re.compile(r"(?:[\w.+%'-](?!\\))++")  # in "\n@app.route", the n is an escape and no mailbox
_LONGEST_MAILBOX = 64
_CARD = re.compile(
    r"[2-6](?<![\w.-].)(?:(?<=2)[2-7]|(?<!2)[0-9])[0-9]{2}"  # the ranges that card networks issue
    r"(?:[0-9]{10,15}|([ -])(?:[0-9]{4}\1[0-9]{4}\1[0-9]{4}|[0-9]{6}\1[0-9]{4,5}))(?!\w|[.-][0-9])"
)


def personal_data(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each address and card number."""
    for domain in _DOMAIN.finditer(text):
        before = text[max(domain.start() - _LONGEST_MAILBOX, 0) : domain.start()]
        found = _MAILBOX_REVERSED.match(before[::-1])
        mailbox = found[0][::-1].lstrip("'.") if found else ""
        if mailbox not in ("", "git"):
            yield domain.start() - len(mailbox), domain.end()
    yield from (number.span() for number in _CARD.finditer(text) if _has_luhn_checksum(number[0]))


def _has_luhn_checksum(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
