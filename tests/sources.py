"""Small sources, in which a photo's shade gives its number."""

import base64
import contextlib
import csv
import functools
import http.server
import io
import json
import tarfile
import threading

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from raygan.data.records import Record, Unread
from raygan.data.sources import Hints, read_source
from tests.pictures import opened, saved

CAPTIONS = {0: ['a "red" bird, flying', "a bird; red"], 1: ["一只黄色的小鸟"], 2: ["un oiseau très bleu"]}
NAMES = {0: "a.png", 1: "été 1.PNG", 2: "c.v2.png"}


def shade(number):
    return saved(Image.new("RGB", (12, 8), (10 * number,) * 3))


def read_back(store):
    """Each photo's number, from its pixels, with its captions."""
    records = [record for split in store.splits for record in store.split(split)]
    return sorted((opened(record.image).getpixel((0, 0))[0] // 10, record.captions) for record in records)


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def photos(folder=""):
    return {folder + name: shade(number) for number, name in NAMES.items()}


def rows(name=lambda number: NAMES[number]):
    return [(name(number), caption) for number, own in CAPTIONS.items() for caption in own]


def delimited(table, header=("file_name", "text"), **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows([*[header] * bool(header), *table])
    return buffer.getvalue()


def json_lines(objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def parquet(columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def sidecars(folder="", suffix=".txt", start="", end="\n"):
    return {
        f"{folder}{NAMES[n].rpartition('.')[0]}{suffix}": start + end.join(own) + end
        for n, own in CAPTIONS.items()
    }


def in_base64(number):
    return base64.b64encode(shade(number)).decode()


def workbook(sheets, change=lambda book: None):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for line in lines:
            sheet.append(line)
    change(book)
    book.save(buffer)
    return buffer.getvalue()


def tar(files, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items() if isinstance(files, dict) else files:
            member, content = (
                tarfile.TarInfo(name),
                content if isinstance(content, bytes) else content.encode(),
            )
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def records(source, **hints):
    """What a source gives, by each photo's number, without the time that writing a store takes."""
    items = (
        item.read() if isinstance(item, Unread) else item for item in read_source(source, Hints(**hints))
    )
    found = [
        (opened(item.image).getpixel((0, 0))[0] // 10, item) for item in items if isinstance(item, Record)
    ]
    assert len(dict(found)) == len(found)
    return dict(found)


def captions(source, **hints):
    return {number: record.captions for number, record in records(source, **hints).items()}


def splits(source, **hints):
    return {number: record.split for number, record in records(source, **hints).items()}


@contextlib.contextmanager
def web_server(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
