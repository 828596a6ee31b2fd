"""Plain Python solvers that read a row from left to right, and share nothing with the generators.

Each returns the target of every position, None where nothing is due.
"""

from collections import Counter
from itertools import groupby


def pairs_then_queries(row, context, width=2):
    tuples = [row[i : i + width] for i in range(0, context, width)]
    return {tuple(t[:-1]): t[-1] for t in tuples}  # a later binding replaces an earlier one


def mqar(task, row):
    context = 2 * task.repeats * (task.num_pairs + getattr(task, "num_updates", 0))
    memory = pairs_then_queries(row, context)
    return [None] * context + [memory.get((x,)) for x in row[context:]]


def compositional(task, row):
    context = 3 * task.repeats * task.num_pairs
    memory = pairs_then_queries(row, context, 3)
    assert len({a for a, _ in memory}) ** 2 == len({b for _, b in memory}) ** 2 == len(memory)
    return [None] * context + [memory.get((*row[t - 1 : t + 1],)) for t in range(context, len(row))]


def stacked(task, row):
    memory, answers = {}, []
    for key, value in (divmod(x, task.vocab_size) for x in row):
        answers.append(None if value else memory.get(key))
        memory |= {key: value} if value else {}
    return answers


def multi_hop(task, row):
    context = 2 * task.repeats * task.num_pairs
    memory = pairs_then_queries(row, context)

    def follow(token):
        for _ in range(task.hops):
            token = memory[token,]
        assert (token,) not in memory
        return token

    return [None] * context + [follow(x) if (x,) in memory else None for x in row[context:]]


def absent(task, row):
    context = 2 * task.repeats * task.num_pairs
    memory = pairs_then_queries(row, context)
    return [None] * context + [
        memory.get((x,), task.vocab_size - 1) if x else None for x in row[context:]
    ]


def in_context(task, row):
    memory, answers = {}, []
    for key, value in zip(row[::2], row[1::2], strict=True):
        answers += [memory.get(key), None]
        is_noise = key >= task.vocab_size - task.noise_tokens
        assert is_noise == (value >= task.vocab_size - task.noise_tokens)
        assert is_noise or memory.setdefault(key, value) == value
    assert answers[-2] is not None
    return answers


def fuzzy(task, row):
    pad = task.vocab_size - 1
    answers, memory = [None] * row.count(pad), {}
    runs = [(*run,) for _, run in groupby(row[len(answers) :], lambda x: x < pad // 2)]
    for key, value in zip(runs[::2], runs[1::2], strict=True):
        assert len(set(key)) == len(key) <= task.key_tokens
        assert len(set(value)) == len(value) <= task.value_tokens
        answers += [None] * (len(key) - 1) + [*memory.get(key, [None] * len(value)), None]
        memory.setdefault(key, value)
    assert answers[-2] is not None  # the probe has appeared before
    return answers


def selective_copy(task, row):
    marker = row.index(task.vocab_size - 1)
    assert set(row[marker + 1 :]) == {task.vocab_size - 2}
    return [None] * (marker + 1) + [x for x in row[:marker] if x != task.vocab_size - 2]


def compression(task, row):
    assert row.index(task.vocab_size - 1) == len(row) - 1
    return row


def circuit(rule):
    def solve(task, row):
        symbols = task.vocab_size - 1
        if task.cumulative:
            return [rule(row[: t + 1], symbols) for t in range(len(row))]
        assert row.index(symbols) == len(row) - 1 and rule(row[:-1], symbols) is not None
        return [None] * (len(row) - 1) + [rule(row[:-1], symbols)]

    return solve


def commonest(tokens, symbols):
    if symbols == 2:
        return int(tokens.count(1) > tokens.count(0))
    (token, count), *rest = Counter(tokens).most_common(2)
    return None if rest and rest[0][1] == count else token


def induction(task, row):
    """A token's earlier successor. Which tokens are triggers cannot be told from the row."""
    memory, answers = {}, []
    for token, following in zip(row, [*row[1:], None], strict=True):
        answers.append(memory.get(token))
        memory.setdefault(token, following)
    return answers


def facts(task, row):
    table, size = {(*key,): value for *key, value in task.table.tolist()}, task.key_tokens
    assert len(table) == task.num_facts
    keys = [(*row[t : t + size],) for t in range(0, len(row), size)]
    return [x for key in keys for x in [None] * (size - 1) + [table[key]]]


def memorization(task, row):
    assert len(set(task.table)) == len(task.table) and set(row[1::2]) == {task.vocab_size - 1}
    return [x for key in row[::2] for x in (None, task.table[key])]


def collision(task, row):
    context = 3 * task.num_queries
    said = pairs_then_queries(row, context, 3)
    queries = zip(row[context::2], row[context + 1 :: 2], strict=True)
    return [None] * context + [x for q in queries for x in (None, said.get(q, task.table[q]))]


def bags(task, row):
    found = sum(x < 2 + task.signals for x in row)
    assert found in (0, task.witnesses) and min(row) >= 2
    return [None] * (len(row) - 1) + [int(found > 0)]


def ladder(task, row):
    """The pairs end where a key first comes again."""
    half = task.vocab_size // 2
    pairs = next(n for n in range(1, len(row)) if row[2 * n] in row[: 2 * n : 2])
    table = dict(zip(row[: 2 * pairs : 2], row[1 : 2 * pairs : 2], strict=True))
    assert min(table.values()) >= half > max(table) and not any(row[4 * pairs :])
    return [None] * (2 * pairs) + [table.get(token) for token in row[2 * pairs :]]


SOLVERS = {
    "MQARLadder": ladder,
    "Bags": bags,
    "MQAR": mqar,
    "ForgettingMQAR": mqar,
    "CompositionalMQAR": compositional,
    "StackedMQAR": stacked,
    "MultiHop": multi_hop,
    "AbsentMQAR": absent,
    "InContextRecall": in_context,
    "FuzzyRecall": fuzzy,
    "SelectiveCopy": selective_copy,
    "Compression": compression,
    "Parity": circuit(lambda tokens, symbols: sum(tokens) % symbols),
    "Majority": circuit(commonest),
    "Induction": induction,
    "Facts": facts,
    "Memorization": memorization,
    "FactCollision": collision,
}
