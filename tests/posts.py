"""Made-up posts on four topics, with text and vectors."""

import numpy as np
import pandas as pd

WORDS = {
    "billing": ["invoice", "charged", "refund", "payment", "receipt", "twice"],
    "delivery": ["parcel", "courier", "tracking", "doorstep", "missing", "van"],
    "account": ["password", "login", "reset", "locked", "username", "code"],
    "outage": ["error", "timeout", "crash", "unavailable", "blank", "frozen"],
}
FILLER = ["please", "help", "the", "my", "again", "today", *(f"w{n}" for n in range(40))]
VOCABULARY = [word for words in WORDS.values() for word in words] + FILLER
VECTORS = np.random.default_rng(0).normal(size=(len(VOCABULARY), 24)).astype(np.float32)
for _topic in range(len(WORDS)):
    VECTORS[6 * _topic : 6 * _topic + 6] = 8 * np.eye(24)[_topic]


def posts(minutes=6, outage_from=4, rows=200):
    rng, records = np.random.default_rng(0), []
    for minute in range(minutes):
        shares = np.array([5, 3, 2, 1.5 * (minute >= outage_from)])
        for at, topic in enumerate(rng.choice(list(WORDS), rows, p=shares / shares.sum())):
            words = [*rng.choice(WORDS[topic], 3, replace=False), *rng.choice(FILLER, 4)]
            vector = VECTORS[list(map(VOCABULARY.index, words))].mean(axis=0)
            records.append((60 * minute + at * 50 / rows, topic, " ".join(words), vector.tolist()))
    return pd.DataFrame(records, columns=["time", "label", "text", "vector"])


def is_about(topic, described):
    has_words = set(described["keywords"][:4]) <= set(WORDS[topic])
    are_members = all(set(text.split()) & set(WORDS[topic]) for text in described["examples"])
    return has_words and are_members and len(described["examples"]) == 3
