"""JSON in its common shapes, token files, unquoted tables, workbooks and Arrow folders."""

import io
import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raygan import RayganError
from raygan.data.records import Skipped
from raygan.data.sources import read_source
from tests.sources import captions, json_lines, parquet, photos, records, shade, splits, workbook, write


def arrow(columns, writer=pa.ipc.new_stream, features=None):
    table, buffer = pa.table(columns), io.BytesIO()
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    with writer(buffer, table.schema) as file:
        file.write(table)
    return buffer.getvalue()


def pairs(own):
    return [(name, text) for name, texts in own.items() for text in texts]


def bare(name):
    return name.removesuffix(".png")


def as_json(document):
    return {"c.json": json.dumps(document)}


def turns(text, speaker="from", words="value", ask="human", answer="gpt"):
    said = [(ask, "<image>\nDescribe it."), (answer, text), (ask, "Is it big?"), (answer, "No.")]
    return [{speaker: who, words: what} for who, what in said]


def messages(name, text):
    return [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "image", "image": name}, {"type": "text", "text": "What?"}]},
        {"role": "assistant", "content": [{"type": "text", "text": text}]},
    ]


def coco(own):
    ids = {name: 7 * number for number, name in enumerate(reversed(own))}
    return {
        "info": {"description": "Some birds"},
        "licenses": [{"id": 1, "name": "Free to use"}],
        "images": [
            {"id": ids[name], "file_name": name, "coco_url": "http://x.invalid/1.jpg"} for name in own
        ],
        "annotations": [{"id": 1, "image_id": str(ids[name]), "caption": text} for name, text in pairs(own)],
    }


def karpathy(name, texts):
    folder, _, own = name.partition("/")
    return {
        "filepath": folder,
        "filename": own,
        "sentences": [{"tokens": ["x"], "raw": text} for text in texts],
    }


# Each gives the caption files for a dictionary from photos' names to their captions.
SHAPES = {
    "JSON beside": lambda own: {
        f"{bare(n)}.json": json.dumps({"Caption": t, "w": 8}) for n, t in own.items()
    },
    "JSON beside, nested": lambda own: {
        f"{n}.json": json.dumps({"camera": "Canon EOS", "meta": {"text": t}}) for n, t in own.items()
    },
    "JSON beside, a list": lambda own: {f"notes/{bare(n)}.json": json.dumps(t) for n, t in own.items()},
    "keyed": as_json,
    "keyed without suffixes": lambda own: as_json({bare(n): t for n, t in own.items()}),
    "keyed to fields": lambda own: as_json({bare(n): {"tags": "x, y", "caption": t} for n, t in own.items()}),
    "keyed to objects": lambda own: as_json({n: [{"text": each} for each in t] for n, t in own.items()}),
    "keyed, wrapped": lambda own: as_json(
        {"version": "1", "images": {n: {"caption": t} for n, t in own.items()}}
    ),
    "keyed from above": lambda own: as_json({f"data/in/{n}": t for n, t in own.items()}),
    "keyed, a line each": lambda own: {"c.jsonl": json_lines({n: t} for n, t in pairs(own))},
    "keyed with repeats": lambda own: {
        "c.json": f"{{{','.join(json.dumps({n: t})[1:-1] for n, t in pairs(own))}}}"
    },
    "keyed by id": lambda own: as_json(
        {str(at): {"image": n, "text": t} for at, (n, t) in enumerate(pairs(own))}
    ),
    "wrapped twice": lambda own: as_json(
        {"name": "My set", "data": {"count": 3, "items": [{"path": n, "text": t} for n, t in pairs(own)]}}
    ),
    "wrapped ids": lambda own: as_json(
        {"annotations": [{"image_id": bare(n), "caption": t} for n, t in pairs(own)]}
    ),
    "a file in each folder": lambda own: {
        f"folder{k}/c.json": json.dumps({n[8:]: t for n, t in own.items() if n[6] == k}) for k in "012"
    },
    "Alpaca": lambda own: as_json(
        [{"instruction": "Describe it.", "output": t, "images": [n]} for n, t in pairs(own)]
    ),
    "pairs": lambda own: as_json(pairs(own)),
    "by column": lambda own: as_json({"images": list(own), "captions": list(own.values())}),
    "pandas' default": lambda own: as_json(
        {"image": dict(enumerate(own)), "text": dict(enumerate(own.values()))}
    ),
    "pandas' split": lambda own: as_json({"columns": ["image", "text"], "index": [0], "data": pairs(own)}),
    "COCO's shape": lambda own: as_json(coco(own)),
    "Karpathy": lambda own: as_json({"images": [karpathy(*each) for each in own.items()], "dataset": "coco"}),
    "nested photo": lambda own: as_json(
        [{"image": {"file_name": n, "w": 1}, "text": t} for n, t in pairs(own)]
    ),
    "LLaVA": lambda own: as_json([{"id": "x", "image": n, "conversations": turns(t)} for n, t in pairs(own)]),
    "ShareGPT": lambda own: {
        "c.jsonl": json_lines(
            {"images": [n], "messages": turns(t, "role", "content", "user", "assistant")}
            for n, t in pairs(own)
        )
    },
    "messages": lambda own: {"c.jsonl": json_lines({"messages": messages(n, t)} for n, t in pairs(own))},
    "Parquet, nested": lambda own: {
        "c.parquet": parquet(
            {
                "image": [n for n, _ in pairs(own)],
                "sentences": [{"raw": t, "tokens": ["x"]} for _, t in pairs(own)],
            }
        )
    },
    "tokens with a tag": lambda own: {"c.txt": "".join(f"{n}#zh-CN#0 {t}\r\n" for n, t in pairs(own))},
    "tokens without suffixes": lambda own: {"c.token": "".join(f"{bare(n)}#4\t{t}\n" for n, t in pairs(own))},
    "Flickr30k": lambda own: {
        "results.csv": "image_name| comment_number| comment\n"
        + "".join(f"{n}| 0| {t}\n" for n, t in pairs(own))
    },
    "workbook": lambda own: {
        "c.xlsx": workbook({"About": [["My birds"]], "Birds": [("File", "Caption"), *pairs(own)]})
    },
    "Feather": lambda own: {
        "c.feather": arrow({"image": list(own), "text": list(own.values())}, pa.ipc.new_file)
    },
}
PHRASES = st.sampled_from(
    ["a bird, red; flying", '" Stop " on a sign', 'a 5" bird', "一只鸟", "très #1 bleu"]
)


@pytest.mark.parametrize("shape", SHAPES)
@given(st.dictionaries(st.integers(0, 8), st.lists(PHRASES, min_size=1, max_size=2), min_size=2), st.data())
@settings(max_examples=10)
def test_every_caption_stays_with_its_photo(tmp_path_factory, shape, phrases, data):
    names = {number: f"folder{number % 3}/{number // 3}.png" for number in range(9)}  # With namesakes.
    expected = {n: [f"{text} {n}.{at}" for at, text in enumerate(texts)] for n, texts in phrases.items()}
    absent = data.draw(st.sets(st.sampled_from(list(expected)[2:] or [None])))
    files = SHAPES[shape]({names[number]: texts for number, texts in expected.items()})
    files |= {name: shade(number) for number, name in names.items() if number not in absent}
    found = captions(write(tmp_path_factory.mktemp("shape") / "in", files))
    assert found == {number: texts for number, texts in expected.items() if number not in absent}


def test_a_tag_chooses_one_language(tmp_path):
    write(tmp_path, photos() | {"c.txt": "a.png#en#0 a bird\na.png#zh#0 鸟\nc.v2.png#en a jay"})
    assert captions(tmp_path) == {0: ["a bird", "鸟"], 2: ["a jay"]}
    assert captions(tmp_path, caption_column="zh") == {0: ["鸟"], 2: []}


@pytest.mark.parametrize(
    "files",
    [
        {"c.csv": 'image,caption\na.png,"Stop" on a sign\nc.v2.png,a jay'},
        {"c.csv": 'id|caption\na|"Stop" on a sign\nc.v2|a jay'},
        {"c.txt": 'a.png "Stop" on a sign\nc.v2.png a jay'},
    ],
)
def test_quotation_marks_are_text_in_a_table_that_plainly_has_no_quoting(tmp_path, files):
    assert captions(write(tmp_path, photos() | files)) == {0: ['"Stop" on a sign'], 2: ["a jay"]}


def test_a_quote_swallows_no_row_of_a_table_of_ids(tmp_path):
    write(tmp_path, photos() | {"c.tsv": 'id\tcaption\na\t"a bird\nc.v2\tof 5"'})
    assert captions(tmp_path) == {0: ['"a bird'], 2: ['of 5"']}


def test_a_workbook_as_people_keep_one(tmp_path):
    def change(book):
        book["Train"].merge_cells("B4:B5")
        book["Old"].sheet_state = "hidden"

    sheets = {
        "Train": [[], [None, "My birds"], [None, "Photo", "Caption"], [None, 1, "one"], [None, None, "uno"]],
        "Old": [["Photo", "Caption"], ["1.png", "wrong"]],
        "Test set": [["caption", "photo"], [], ["two", 2.0]],
    }
    write(
        tmp_path, {"1.png": shade(1), "2.png": shade(2), "c.xlsx": workbook(sheets, change), "~$c.xlsx": "x"}
    )
    assert (captions(tmp_path), splits(tmp_path)) == (
        {1: ["one", "uno"], 2: ["two"]},
        {1: "train", 2: "test"},
    )


def saved_by_hugging_face(root, names):
    files = {"dataset_dict.json": json.dumps({"splits": names})}
    for number, name in enumerate(names):
        image = [{"bytes": shade(number), "path": None}]
        files[f"{name}/data-00000-of-00001.arrow"] = arrow({"image": image, "text": [f"shade {number}"]})
        files[f"{name}/cache-1f.arrow"] = arrow({"image": image, "text": ["mapped"]})
        files[f"{name}/dataset_info.json"] = json.dumps({"description": "", "features": {"image": {}}})
    return write(root, files)


def test_hugging_faces_saved_folders(tmp_path):
    source = saved_by_hugging_face(tmp_path / "a", ["train", "test_2016", "val"])
    assert captions(source) == {number: [f"shade {number}"] for number in range(3)}
    assert splits(source) == {0: "train", 1: "test", 2: "validation"}
    assert captions(source / "val") == {2: ["shade 2"]}
    with pytest.raises(RayganError, match="has the split 'unseen'"):
        records(saved_by_hugging_face(tmp_path / "b", ["train", "unseen"]))


def test_numbered_classes_take_their_names_from_hugging_faces_schema(tmp_path):
    features = {"label": {"names": ["sweet_pea", "rose"], "_type": "ClassLabel"}}
    write(tmp_path, {"d.arrow": arrow({"image": [shade(0), shade(1)], "label": [1, 0]}, features=features)})
    assert captions(tmp_path) == {0: ["rose"], 1: ["sweet pea"]}


def test_a_conversation_about_several_photos_is_skipped(tmp_path):
    table = [{"images": names, "messages": turns("a bird")} for names in (["a.png"], ["a.png", "c.v2.png"])]
    items = list(read_source(write(tmp_path, photos() | as_json(table))))
    assert items[0].captions == ["a bird"]
    assert items[1] == Skipped("c.json, row 2", "the row names several photos")


def test_a_broken_json_file_costs_only_its_own_photo(tmp_path):
    write(tmp_path, photos() | {"a.json": '{"caption": "a bi', "c.v2.json": '{"caption": "a jay"}'})
    assert captions(tmp_path) == {2: ["a jay"]}
    assert Skipped("a.png", "the caption file is not valid JSON") in read_source(tmp_path)


ROW = {"image": "a.png", "text": "a bird"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (as_json({"a.png": {"en": "a bird", "zh": "鸟"}}), "en and zh could each.*--caption-column"),
        ({"a.json": '{"short": "a bird", "long": "a red bird"}'}, "json.short and json.long could each"),
        (as_json({"train": [ROW], "unseen": [ROW]}), "has split 'unseen'"),
        (
            as_json({"images": [{"file_name": "a.png"}] * 2, "annotations": [ROW]}),
            "ids are missing or repeat",
        ),
        (
            as_json({"data": [ROW], "splits": {"test": [0]}}),
            "has a split in 'splits', apart from its records",
        ),
        ({"c.json": "[" * 100_000}, "not valid JSON"),
        ({"c.csv": 'image|text\n"a.png"|"a "big" bird"'}, "line 2, has a stray double quote"),
        ({"c.xlsx": "not a workbook"}, "not a readable workbook"),
        ({"c.xlsx": workbook(dict.fromkeys("AB", (("a.png", "a bird"),)))}, "sheets 'A' and 'B' both"),
        ({"c.arrow": arrow({"image": [shade(1)], "text": ["a bird"]})[:-40]}, "not a readable Arrow table"),
    ],
)
def test_what_is_ambiguous_or_damaged_is_named(tmp_path, files, message):
    with pytest.raises(RayganError, match=message):
        records(write(tmp_path, photos() | files))
