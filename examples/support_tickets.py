"""Prints a bank's support tickets as JSON lines, 700 an hour. From 10:00 some are about a new problem.

    python examples/support_tickets.py [CSV] | subflock stream - --text_field text ...

The texts are BANKING77 (Casanueva et al., 2020; CC BY 4.0), which is downloaded unless a copy is
given. Only their order and their times are made up.
"""

import sys

import polars as pl

SOURCE = "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/master/banking_data/train.csv"
NEW_PROBLEM = "lost_or_stolen_phone"
MIDNIGHT, HOURS, STARTS_AT = 1_767_225_600, 13, 10
TICKETS_AN_HOUR, NEW_AN_HOUR = 700, 25


def main() -> None:
    tickets = pl.read_csv(sys.argv[1] if len(sys.argv) > 1 else SOURCE)
    tickets = tickets.sample(fraction=1, shuffle=True, seed=0)
    is_new = pl.exclude("text") == NEW_PROBLEM
    usual, new = tickets.filter(~is_new)["text"], tickets.filter(is_new)["text"]
    for hour in range(HOURS):
        texts = usual.slice(hour * TICKETS_AN_HOUR, TICKETS_AN_HOUR)
        if hour >= STARTS_AT:
            texts = texts.append(new.slice((hour - STARTS_AT) * NEW_AN_HOUR, NEW_AN_HOUR))
        seconds = pl.int_range(pl.len()) * 3600 // pl.len()
        lines = texts.shuffle(hour).to_frame().with_columns(time=MIDNIGHT + 3600 * hour + seconds)
        print(lines.write_ndjson(), end="")


if __name__ == "__main__":
    main()
