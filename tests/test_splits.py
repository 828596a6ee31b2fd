"""One rule gives files to splits, for text and for rows. Nothing held out is trained on."""

import random

import pytest
from conftest import BRIEF, documents, results, write
from hypothesis import given
from hypothesis import strategies as st
from test_datasets import ROWS, dataset, lines
from test_text import decoded, folder, text

from zoology_bench import load_task
from zoology_bench.errors import InputError
from zoology_bench.tasks.io.near_copies import near_copies
from zoology_bench.tasks.io.splits import SPLITS, Rule, assign_files

FORMS = ["{}.txt", "wiki.{}.raw.txt", "{}/a.txt", "data/{}-00001-of-00002.txt", "my_{}_set.txt"]
FORMS += ["{}set.txt", "copying-{}.txt", "{}/citation.txt", "training/{}.txt", "eval_suite/{}.txt"]
CASES = [str.lower, str.upper, str.title]


@given(
    st.fixed_dictionaries({split: st.sampled_from(names) for split, names in SPLITS.items()}),
    st.sampled_from(FORMS),
    st.sampled_from(CASES),
    st.lists(st.sampled_from(["README.md", "license.txt", "docs/Readme.txt"]), unique=True),
)
def test_names_match_in_any_case_and_form_whatever_notes_stand_beside(words, form, case, notes):
    files = {split: [form.format(case(word))] for split, word in words.items()}
    names = sorted([*notes, *(name for (name,) in files.values())])
    found = assign_files(names, Rule(), "here")
    assert found.pop("left out", []) == sorted(notes) and found == files


def test_a_chance_name_deep_among_many_documents_is_no_split():
    names = ["library/test.txt", "unittest.txt", "test_tubes.txt", *(f"{n}.txt" for n in range(20))]
    assert assign_files(names, Rule(), "here") == {"train": names}


def test_a_capital_may_follow_a_splits_name():
    assert assign_files(["testA", "trainA"], Rule(), "") == {"test": ["testA"], "train": ["trainA"]}


def save(kind, *names):
    for seed, name in enumerate(names):
        content = "".join(documents(40, seed)) if kind == "txt" else lines(ROWS[seed:])
        write(f"my [v2] data/{name}.{kind}", content)


def load(kind, **settings):
    if kind == "txt":
        return text("my [v2] data", passage=1000, **settings)
    return load_task("dataset", path="my [v2] data", **settings)


@pytest.mark.parametrize("kind", ["txt", "jsonl"])
def test_a_file_of_no_known_split_is_named_and_then_used_as_told(kind):
    save(kind, "Train", "heldout")
    with pytest.raises(InputError, match=f"There is heldout.{kind}"):
        load(kind)

    def files(**settings):
        return {split: source["files"] for split, source in load(kind, **settings).sources.items()}

    train, other = [f"Train.{kind}"], [f"heldout.{kind}"]
    assert files(test_split="heldout") == {"train": train, "valid": train, "test": other}
    assert files(splits="named_only") == dict.fromkeys(SPLITS, train) | {"left out": other}
    assert files(splits="pooled") == dict.fromkeys(SPLITS, train + other)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a", "test"], "none is named train"),
        ([*"abcdefgh", "test"], "none is named train. There is test"),
        (["data", "held-out"], "none is named train"),
        (["train", "train_test"], "fits the splits"),
        (["train_set/train", "test_set/train"], "fits the splits"),
    ],
)
@pytest.mark.parametrize("kind", ["txt", "jsonl"])
def test_unclear_names_are_refused(kind, names, message):
    save(kind, *names)
    with pytest.raises(InputError, match=message):
        load(kind)


@pytest.mark.parametrize("name", ["test.npy", "test_set.jsonl.zip", "heldout"])
@pytest.mark.parametrize("kind", ["txt", "jsonl"])
def test_a_split_in_a_form_that_is_not_read_is_not_passed_over(kind, name):
    save(kind, "train", "valid")
    write(f"my [v2] data/{name}", "1")
    with pytest.raises(InputError, match=name):
        load(kind)


@pytest.mark.parametrize("readme", ["café".encode("cp1252"), b"---\nMy notes\n---\nHello"])
def test_a_readme_need_not_be_a_card(readme):
    save("jsonl", "train", "test")
    write("my [v2] data/README.md", "").write_bytes(readme)
    assert load("jsonl").sizes["test"] == 29


def test_a_run_prints_and_records_its_splits(cli):
    save("jsonl", "train", "TEST")
    out = cli("train", "task=dataset", "task.path=my [v2] data", *BRIEF).out
    assert "3 rows cut from train.jsonl" in out and "29 rows from TEST.jsonl" in out
    splits = results()[0]["splits"]
    assert {name: (split["size"], *split["files"]) for name, split in splits.items()} == {
        "train": (27, "train.jsonl"),
        "valid": (3, "train.jsonl"),
        "test": (29, "TEST.jsonl"),
    }


def test_a_card_says_which_files_are_which_and_must_list_them_all():
    save("jsonl", "a", "b")
    card = "configs:\n- config_name: default\n  data_files:\n"
    card += "  - {split: train, path: a.*}\n  - {split: test, path: b.jsonl}\n"
    write("my [v2] data/README.md", f"---\n{card}---\n")
    assert load("jsonl").sizes == {"train": 27, "valid": 3, "test": 29}
    save("jsonl", "c")
    with pytest.raises(InputError, match=r"does not list c\.jsonl"):
        load("jsonl")


def test_labels_that_nearly_all_equal_their_inputs_are_refused():
    rows = [{"input_ids": [*range(n, n + 20)], "targets": [*range(n, n + 19), 0]} for n in range(9)]
    with pytest.raises(InputError, match=r"task\.aligned=false"):
        dataset(rows)
    assert dataset(rows, aligned=True).seq_len == 20


def test_unshifted_labels_are_refused_whatever_pads_them():
    rows = [{"input_ids": [n, 2, 3, 1, 1], "targets": [n, 2, 3, 0, 0]} for n in range(4, 13)]
    with pytest.raises(InputError, match=r"task\.aligned=false"):
        dataset(rows)


def prose(rng, words=600, vocabulary=5000):
    return [f"w{rng.randrange(vocabulary)}" for _ in range(words)]


@pytest.mark.parametrize(
    "alter",
    [
        lambda words, rng: [word if rng.random() > 0.03 else "other" for word in words],
        lambda words, rng: [*words, "retrieved", "on", "Monday"],
        lambda words, rng: [f"{word.upper()}," for word in words],
        lambda words, rng: words[:400],
        lambda words, rng: prose(rng, 300) + words + prose(rng, 300),
    ],
    ids=["edited", "footer", "punctuated", "excerpt", "embedded"],
)
def test_near_copies_are_found_and_nothing_else(alter):
    rng = random.Random(0)
    held_out = [prose(rng) for _ in range(10)]
    training = [text for words in held_out for text in (prose(rng), alter(words, rng))]
    assert near_copies(map(" ".join, training), map(" ".join, held_out)) == [*range(1, 20, 2)]


@pytest.mark.parametrize("size", [6, 9, 24])
def test_a_copy_that_is_cut_into_lines_is_found_on_either_side(size):
    rng = random.Random(0)
    texts = [prose(rng, 72) for _ in range(4)]
    whole = [*map(" ".join, texts)]
    cut = [" ".join(words[n : n + size]) for words in texts for n in range(0, 72, size)]
    half = len(cut) // 2
    assert near_copies(cut, whole[:2]) == [*range(half)]
    assert near_copies(whole, cut[:half]) == [0, 1]


def test_a_short_document_is_found_within_a_long_one_but_a_licence_makes_no_copies():
    rng = random.Random(0)
    licence, *short = (prose(rng, 70) for _ in range(21))
    training = [licence + prose(rng, 600) + words for words in (*short[:10], *[[]] * 10)]
    assert near_copies(map(" ".join, training), map(" ".join, [licence, *short])) == [*range(10)]


@pytest.mark.parametrize("vocabulary", [2, 4, 10])
def test_texts_of_few_distinct_words_are_no_copies_of_each_other(vocabulary):
    rng = random.Random(0)
    texts = [" ".join(prose(rng, vocabulary=vocabulary)) for _ in range(20)]
    assert near_copies(texts[:15], texts[15:]) == []


def test_a_near_copy_of_a_held_out_document_is_kept_out_of_training():
    texts = documents(40)
    path = folder([*texts, *(f"{document}Copied.\n" for document in texts)])

    def shared(task):
        splits = {name: {text[:99] for text in decoded(task, name)} for name in SPLITS}
        return len(splits["train"] & (splits["valid"] | splits["test"]))

    kept, dropped = text(path, near_copies="keep"), text(path)
    assert shared(kept) == dropped.statistics["near_copies"] > 0 == shared(dropped)
