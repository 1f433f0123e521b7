"""What a report tells its reader about each task, score, reference, phase and curve."""

from raygan.evaluation.rows import CHANCE, REAL, UNCHANGED

TASKS = {
    "text": "The model gets a caption of a held-out photo, and draws a picture from noise.",
    "edit": "The model gets a held-out photo and a caption that does not fit it. A good edit follows that "
    "caption and leaves the rest alone, so read the scores together: doing nothing wins some of them.",
    "redraw": "The model gets a held-out photo and its own caption. Copying the photo would score well, so "
    "these scores do not compare with those from a caption alone.",
}
REFERENCES = {
    REAL: "The held-out photos, scored with their own captions: about what a perfect model would get. "
    "A score that compares two sets compares them with training photos. "
    "Their diversity is between two photos of one class.",
    UNCHANGED: "The model's input photo, scored as if it were the result: what doing nothing gets.",
    CHANCE: "A real photo of another class, scored as if it were the result: what ignoring the input gets.",
}

_PAIR = "a text encoder and an image encoder trained to match captions with photos, by default the runs' own"
_COLOUR = "How often a fixed rule finds the requested colour on the drawn bird's {}. No bird counts as wrong."
SCORES = {
    "fid": "Fréchet Inception Distance: how far the set of pictures is from the set of real photos, in "
    "Inception-v3's features. 0 means alike. Fewer samples make it larger.",
    "kid": "Kernel Inception Distance: like FID, but fewer samples only make it noisier. 0 means alike.",
    "fd_dinov2": "FID's distance in the features of DINOv2, a self-supervised image network.",
    "fd_clip": "FID's distance in the features of CLIP's image encoder.",
    "inception_score": "From 1 up: how sure a classifier is of each picture, and how varied its answers are.",
    "r_precision": "How often a picture fits its own caption better than 99 captions of other classes. "
    f"Guessing gets 1%. It is judged by {_PAIR}.",
    "clip_r_precision": "How often a picture fits its own caption better than 99 captions of other classes, "
    "judged by the pretrained CLIP. Guessing gets 1%.",
    "text_similarity": f"The cosine between a picture and its caption, from −1 to 1, under {_PAIR}.",
    "clip_similarity": "The cosine between a picture and its caption, from −1 to 1, judged by CLIP.",
    "diversity": "How much two pictures of one caption differ: 1 minus the cosine of their DINOv2 features. "
    "Near 0, the model ignores its noise. Aim for the real photos' value.",
    "pixel_diversity": "The mean pixel difference between two pictures of one caption, from 0 to 1. "
    "Near 0, the model ignores its noise. Aim for the real photos' value.",
    "pixel_distance": "The mean pixel difference between the edit and the photo, from 0 to 1.",
    "mp": "Manipulative precision: (1 − pixel distance from the photo) × the cosine between edit and caption "
    "under the encoders. It rewards following the caption with little change.",
    "clip_mp": "Manipulative precision judged by CLIP: (1 − pixel distance from the photo) × CLIP's "
    "cosine between edit and caption.",
    "body_colour": _COLOUR.format("body"),
    "wings_colour": _COLOUR.format("wings"),
    "crown_colour": _COLOUR.format("crown"),
    "change_inside": "The mean pixel difference from the photo, from 0 to 1, in the part that should change.",
    "change_outside": "The mean pixel difference from the photo, from 0 to 1, everywhere else.",
    "change_in_box": "The mean pixel difference from the photo, from 0 to 1, inside the subject's box.",
    "change_outside_box": "The mean pixel difference from the photo, from 0 to 1, outside the subject's box.",
    "box_overlap": "Intersection over union between the generated bird and the box that was asked for.",
}
# Why a score rests on fewer samples than the others, by task and then by the end of its key.
FEWER_SAMPLES = {
    "text": {"diversity": "Only some of the captions are drawn twice."},
    "edit": {"colour": "Only the edits of this part count."},
}

PHASES = {
    "matching": "trains a text encoder and an image encoder to match captions with photos",
    "layout": "trains the prior that draws a coarse layout from a caption",
    "synthesis": "trains the GAN",
    "correction": "trains a corrector or an editor on top of the frozen generator",
}
# By the name in metrics.jsonl: the title, and what it is.
CURVES = {
    "score": ("validation score ↑", "Retrieval / (1 + distance), from 0 to 1."),
    "text_score": ("generating score ↑", "The validation score of pictures from a caption alone."),
    "edit_score": (
        "editing score ↑",
        "The validation score of edits. Their distance also counts how much the photo changed.",
    ),
    "retrieval": (
        "retrieval ↑",
        "The mean of 1 / the rank of a picture's own caption among all the captions. 1 means always first.",
    ),
    "distance": (
        "distance ↓",
        "How far the pictures are from real photos as a set, over the photos' variance. 0 means alike.",
    ),
    "following": (
        "following ↑",
        "How often a picture fits its own caption better than another. Chance is 0.5.",
    ),
    "variety": (
        "variety ↑",
        "How much two pictures differ, relative to two real photos. Aim for 1. Under 0.1 is a collapse.",
    ),
}
