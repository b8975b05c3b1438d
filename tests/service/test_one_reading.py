"""Generated contexts and offers get the same probabilities however they arrive."""

import json
import random
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from made_logs import offered

import regretless as rl
from regretless.core.frames import read_contexts, read_records
from regretless.logs.feedback import offer_for
from regretless.logs.rows import joined
from regretless.service.export import export
from regretless.tables import read_table
from regretless.tables.cells import as_text
from regretless.tables.writing import write_table

ACTIONS, ROWS = [1, "01", "-10%", 2.5], 60
WORDS = ["sport", "Köln", "=1+1", 'a "b", c', "cheap red shoes for sale"]
START = datetime(2024, 3, 1)
ZONES = [UTC, timezone(timedelta(hours=5, minutes=30))]
PLAIN = {
    "number": lambda rng: rng.choice([rng.gauss(0, 1), 1e-7, 3.0]),
    "count": lambda rng: rng.randrange(-2, 5),
    "flag": lambda rng: rng.random() < 0.5,
    "text": lambda rng: rng.choice(WORDS),
    "tags": lambda rng: rng.sample([*WORDS, "7"], rng.randrange(4)),
    "vector": lambda rng: [rng.random(), rng.choice([None, 2.0])],
    "ragged": lambda rng: [rng.random() for _ in range(rng.randrange(3))],
    "day": lambda rng: date(2024, 3, rng.randrange(1, 9)),
    "time": lambda rng: START + timedelta(minutes=rng.randrange(9999)),
    "zoned": lambda rng: PLAIN["time"](rng).replace(tzinfo=rng.choice(ZONES)),
}
# A cell of a text file cannot say that "12" is text, nor a Polars column hold several types.
EXACT = {
    "digits": lambda rng: rng.choice(["12", "01", "1.5"]),
    "blank": lambda rng: rng.choice(["", " a", "a", "NA", "true"]),
    "mixed": lambda rng: rng.choice([1, "1", 2.5, True, ["x"], {"k": 3}]),
    "huge": lambda rng: rng.choice([10**30, 1]),
}


def generator(rng, kinds, depth=0):
    """Of dicts with the same fields, each of one kind, and any of them missing or null."""
    fields = {f"{kind} {depth}": make for kind, make in kinds.items() if rng.random() < 0.9**depth}
    if depth < 2:
        fields["inner"] = generator(rng, kinds, depth + 1)
    return lambda rng: {
        name: None if rng.random() < 0.1 else make(rng)
        for name, make in fields.items()
        if rng.random() < 0.9
    }


def as_json(value):
    return json.dumps(value, default=lambda time: time.isoformat())


def trained(rng, contexts, offers=None):
    """Each context favours an action of its own, so that every field sways the probabilities."""
    bandit = rl.Bandit(ACTIONS, seed=0)
    for row in list(range(len(contexts))) * 3:
        decision = bandit.decide(contexts[row], offers and offers[row])
        bandit.learn(decision, float(decision.action == ACTIONS[row % 4]) + rng.random() / 9)
    return bandit


def cells(contexts):
    """What each row holds, which the probabilities alone might not show."""
    names, times = contexts.layout.columns, contexts.layout.times
    return [
        {
            (*name, name.name in times): cell
            for name, cell in zip(names, row, strict=True)
            if cell == cell
        }
        for row in contexts.cells.tolist()
    ]


def sources(folder, records, exact):
    (folder / "log.jsonl").write_text("\n".join(map(as_json, records)))
    decoded = read_table(folder / "log.jsonl")
    yield from (folder / "log.jsonl", pd.DataFrame(records))
    names = ["again.jsonl", "log.parquet"] + ["log.csv", "log.tsv.gz"] * (not exact)
    for name in names:
        write_table(decoded.iter_slices(25), folder / name)
        yield folder / name
    if not exact:
        native = pl.DataFrame(records, infer_schema_length=None)
        native.write_parquet(folder / "native.parquet")
        sheet = decoded.with_columns(
            as_text(c).alias(c.name) for c in decoded if c.dtype == pl.Object
        )
        sheet.write_excel(folder / "log.xlsx")
        yield from (native, native.to_arrow(), folder / "native.parquet", folder / "log.xlsx")


@pytest.mark.parametrize("seed", range(4))
def test_a_table_reads_as_a_direct_call_does(seed, tmp_path):
    rng, exact = random.Random(seed), seed % 2
    make = generator(rng, PLAIN | EXACT if exact else PLAIN)
    contexts = [make(rng) for _ in range(ROWS)]
    bandit, fields = trained(rng, contexts), sorted({name for c in contexts for name in c})
    expected = np.vstack([bandit.probabilities([context]) for context in contexts])
    assert expected.std(axis=0).min() > 0.01
    direct = cells(read_contexts(contexts))
    records = [{**c, "shown": "a", "won": 1, "p": 1} for c in contexts]
    for source in sources(tmp_path, records, exact):
        log = rl.read_log(source, action="shown", reward="won", propensity="p", context=fields)
        read = joined(list(log.chunks())).contexts
        assert cells(read) == [pytest.approx(row, rel=1e-15) for row in direct], source
        assert bandit.probabilities(read) == pytest.approx(expected), source


@pytest.mark.parametrize("kind", [*PLAIN, *EXACT])
def test_stored_contexts_with_the_same_keys_read_as_a_direct_call_does(kind):
    rng, make = random.Random(0), (PLAIN | EXACT)[kind]
    records = json.loads(as_json([{"z": make(rng), "a.b": n, "": "x"} for n in range(ROWS)]))
    for own in (records, [{}] * 2):
        found, direct = read_records(own), read_contexts(own)
        assert (cells(found), dict(found.texts)) == (cells(direct), dict(direct.texts))


@pytest.mark.parametrize("seed", range(2))
def test_the_service_and_its_logs_read_as_a_direct_call_does(seed, service, tmp_path):
    rng = random.Random(seed)
    make, describe = generator(rng, PLAIN | EXACT), generator(rng, PLAIN | EXACT, depth=2)
    contexts = [make(rng) for _ in range(ROWS)]
    offers = [rng.sample(ACTIONS, rng.randrange(2, 5)) for _ in contexts]
    offers = [{a: describe(rng) for a in offer} for offer in offers] if seed else offers
    bandit = trained(rng, contexts, offers)
    bandit.save(tmp_path / "model.rgl")
    expected = [
        dict(zip(map(str, offer), bandit.probabilities([context], offer)[0], strict=True))
        for context, offer in zip(contexts, offers, strict=True)
    ]

    service.create(model=str(tmp_path / "model.rgl"), actions=ACTIONS, holdout=0)
    events = []
    for context, offer, own in zip(contexts, offers, expected, strict=True):
        sent = json.loads(as_json({"context": context, "actions": offer}))
        made = service.decide(**sent)
        assert made["probability"] == pytest.approx(own[str(made["action"])])
        service.clock.now += 0.01
        listed = [{"_tag": str(a), "j": [offer[a]] if seed else []} for a in offer]
        label = {"_label_cost": 0, "_label_probability": 0.5, "_labelIndex": 0}
        events.append(as_json({**label, "c": {"FromUrl": [context], "_multi": listed}}))
    service.wait()
    (tmp_path / "events.json").write_text("\n".join(events))
    logs = [rl.read_log(tmp_path / "events.json", format="dsjson")]
    for name in ["export.csv", "export.parquet", "export.jsonl"]:
        export(service.database, "shop", tmp_path / name)
        logs.append(rl.read_log(tmp_path / name))

    for log in logs:
        rows = joined(list(log.chunks()))
        assert cells(rows.contexts) == cells(read_contexts(contexts))
        for row, ((offer, logged), own) in enumerate(zip(offered(rows), expected, strict=True)):
            again = bandit.probabilities(rows.contexts.one(row), offer_for(bandit, offer))[0]
            for found in (again, *[logged] * (logged is not None)):
                assert dict(zip(offer.ids, found, strict=True)) == pytest.approx(own, abs=1e-6)
