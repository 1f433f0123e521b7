"""The examples that end each command's help."""

EXAMPLES = {
    "demo": ["--out runs/demo"],
    "prepare": ["my-photos data/mine", "photos.csv data/mine --caption-column text"],
    "recipes": ["", "dm-gan --size tiny"],
    "train": [
        "swift --data my-photos --out runs/mine --minutes 60",
        "dm-gan --data drawn --out runs/dm --size tiny loss.damsm=2",
    ],
    "generate": ['pretrained:birds "a red bird" --count 4 --out pictures'],
    "edit": ['pretrained:birds photo.jpg "a blue bird" --out edited.png'],
    "morph": ['pretrained:birds "a red bird" "a blue bird" --out morph.gif'],
    "serve": ["pretrained:birds --port 8000"],
    "evaluate": ["runs/mine --samples 1000 --scores fid,r_precision"],
    "fid": ["real-photos pictures"],
    "compare": ["runs/first runs/second --out report.html", "runs/* --csv scores.csv --latex scores.tex"],
    "ablate": ["ecagan --data drawn --out runs/ecagan --size tiny --seeds 3"],
    "tune": ["loss_weights --data drawn --out sweeps/weights --size tiny"],
    "import": [
        "--generator netG.pth --text-encoder text_encoder200.pth \\\n"
        "      --vocabulary captions.pickle --out models/dm-gan"
    ],
    "export": ["pretrained:birds --format onnx --out birds-onnx"],
    "bench": ["dm-gan --size tiny --batch-size 10"],
}


def epilog(command: str) -> str:
    lines = [f"  raygan {command} {words}".rstrip() for words in EXAMPLES[command]]
    return "\n".join(["\b", "Examples:" if len(lines) > 1 else "Example:", *lines])  # \b stops rewrapping.
