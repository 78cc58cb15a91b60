"""The demo's data: made up, but with the names and the mess of real tables."""

import numpy as np
import pyarrow as pa

from subflock.io.folder import new_file
from subflock.io.formats.writers import write_tables
from subflock.models.synthetic import SubspaceClusters, draw_labels

_START = np.datetime64("2026-01-01T08:00", "ms")
_MINUTES, _READINGS_A_MINUTE = 45, 1500
_SENSORS = (
    "temperature", "pressure", "vibration", "current", "voltage", "flow",
    "torque", "speed", "humidity", "loudness", "oil_level", "strain",
)  # fmt: skip
_CUSTOMERS = 30_000
# Each column's least and greatest value.
_TRAITS = {
    "age": (18, 80),
    "income": (15_000, 160_000),
    "months_as_customer": (0, 120),
    "orders_a_year": (0, 90),
    "basket_value": (10, 400),
    "discount_percent": (0, 60),
    "returns_percent": (0, 40),
    "app_sessions": (0, 200),
    "days_since_order": (0, 365),
    "km_to_store": (0, 80),
    "support_minutes": (0, 120),
    "emails_opened": (0, 150),
}
_SEGMENTS = [
    {"age": (19, 29), "app_sessions": (140, 195), "discount_percent": (38, 55)},
    {"income": (115_000, 155_000), "basket_value": (290, 390), "months_as_customer": (75, 115)},
    {"days_since_order": (270, 360), "emails_opened": (0, 25), "orders_a_year": (0, 12)},
    {"age": (60, 78), "km_to_store": (0, 10), "orders_a_year": (55, 80), "app_sessions": (0, 30)},
    {"returns_percent": (29, 39), "support_minutes": (85, 115)},
]


def write_sensor_stream(path: str, seed: int) -> None:
    """Machines in a few drifting states. One state appears, one surges and one stops."""
    rng = np.random.default_rng(seed)
    minutes = np.arange(_MINUTES)[:, None]
    shares = np.tile([30.0, 22, 16, 12, 5, 4], (_MINUTES, 1)) * (
        1 + 0.2 * np.sin(minutes / 5 + np.arange(6))
    )
    shares[18:, 2] = 0
    shares[:12, 5] = 0
    shares[30:37, 4] *= 6
    labels = np.concatenate([draw_labels(_READINGS_A_MINUTE, row, 0.05, rng) for row in shares])
    elapsed = np.arange(len(labels)) / _READINGS_A_MINUTE
    states, headings = rng.normal(size=(2, 6, len(_SENSORS)))
    values = 4 * states[labels] + 0.05 * elapsed[:, None] * headings[labels]
    values += rng.normal(size=values.shape)
    values[labels < 0] = rng.uniform(-12, 12, values[labels < 0].shape)
    times = _START + (elapsed * 60_000).astype("timedelta64[ms]")
    columns = dict(zip(_SENSORS, (50 + 3 * values.T).round(2), strict=True))
    _write(path, pa.table({"id": np.arange(len(labels)), "time": times} | columns))


def write_customers(path: str, seed: int) -> None:
    """Five segments, each plain in a few columns, among customers who follow no pattern."""
    rng = np.random.default_rng(seed)
    least, most = np.array(list(_TRAITS.values())).T
    boxes = np.array([list((_TRAITS | segment).values()) for segment in _SEGMENTS])
    low, high = ((boxes[..., end] - least) / (most - least) for end in (0, 1))
    truth = SubspaceClusters(low, high, shares=np.array([8.0, 6, 5, 4, 2]))
    values = (least + truth.draw(_CUSTOMERS, 0.3, rng)[0] * (most - least)).round().astype(int)
    columns = {
        "customer_id": [f"C{number:05}" for number in range(_CUSTOMERS)],
        "region": rng.choice(["north", "east", "south", "west"], _CUSTOMERS),
    }
    _write(path, pa.table(columns | dict(zip(_TRAITS, values.T, strict=True))))


def _write(path: str, table: pa.Table) -> None:
    with new_file(path) as file:
        write_tables(file, path.rpartition(".")[2], table)
