"""Each fast form against the plain one, in outputs and gradients."""

import copy
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils.flop_counter import FlopCounterMode

from raygan.losses.damsm import Gammas, word_scores
from raygan.networks import gated_norm, winograd
from raygan.networks.affine import AffineCombination
from raygan.networks.attention import DynamicMemory, WordAttention, WordToChannelAttention
from raygan.networks.blocks import BlockOptions, ResidualBlock, SelfJoiningResidualBlock, glu
from raygan.networks.discriminators import Pairs
from raygan.networks.discriminators.spectral import advance_spectral_norms, normalise_spectrally
from raygan.networks.joining import JoiningConv
from raygan.networks.text_encoder import LstmEncoder
from raygan.networks.upsampling import UpsamplingConv
from raygan.settings import EncoderSettings
from tests.gradients import LENGTHS, assert_same, random, random_text
from tests.training import small_batch, small_objective


@given(st.integers(1, 20), st.integers(10, 20), st.booleans())
def test_upsampling_conv(height, width, bias):
    conv, features = UpsamplingConv(3, 4, bias).double(), random(2, 3, height, width)
    plain = F.conv2d(
        F.interpolate(features, scale_factor=2, mode="nearest"), conv.weight, conv.bias, padding=1
    )
    assert_same(conv(features), plain, features, *conv.parameters())


@given(st.integers(1, 9), st.integers(1, 20))
def test_upsampling_conv_on_a_resized_map(small, size):
    conv, features = UpsamplingConv(3, 4, bias=True).double(), random(2, 3, small, small)
    plain = conv(F.interpolate(features, size, mode="bilinear"))
    assert_same(conv.on_resized(features, size), plain, features, *conv.parameters())


@given(*[st.integers(1, 3)] * 3, st.sampled_from([1, 2]), st.integers(1, 20))
def test_winograd_conv_and_a_gradient_penalty_through_it(batch, rows, columns, scale, piece):
    features, kernel = random(batch, 3, 4 * rows // scale, 4 * columns // scale), random(5, 3, 3, 3)
    plain = F.conv2d(F.interpolate(features, scale_factor=scale), kernel, bias := random(5), padding=1)
    with mock.patch.object(winograd, "PIECE_TILES", piece):
        fast = winograd.winograd(features, kernel, bias, scale)
        assert_same(fast, plain, features, kernel, bias)
        slopes = [
            torch.autograd.grad(each.square().sum(), features, create_graph=True)[0] for each in (fast, plain)
        ]
        assert_same(*slopes, features, kernel, bias)


@pytest.mark.parametrize("kind", [winograd.Conv3x3, UpsamplingConv])
def test_a_wide_conv_takes_winograds_form_with_little_rounding_but_never_in_bfloat16(kind):
    conv, features = kind(128, 128), torch.randn(1, 128, 32, 32)

    def measured(is_faster):
        with mock.patch.object(winograd, "IS_FASTER", is_faster), FlopCounterMode(display=False) as counter:
            return conv(features), counter.get_total_flops()

    (fast, fewer), (plain, more) = measured(True), measured(False)
    assert fewer < 0.75 * more
    assert (fast - plain).norm() < 1e-5 * plain.norm()
    with torch.autocast("cpu"):
        assert torch.equal(measured(True)[0], measured(False)[0])


def test_self_joining_residual_block():
    block, features = SelfJoiningResidualBlock(6, BlockOptions()).double(), random(2, 3, 5, 5)
    plain = ResidualBlock.forward(block, torch.cat([features, features], dim=1))
    assert_same(block(features), plain, features, *block.parameters())


@given(st.integers(2, 9), st.booleans())
def test_gated_norm(rows, is_tracked):
    features, plain = random(2, 6, rows, 5), nn.BatchNorm2d(6).double()
    nn.init.normal_(plain.weight), nn.init.normal_(plain.bias)
    plain.track_running_stats = is_tracked
    fast = copy.deepcopy(plain)
    fast.weight, fast.bias = plain.weight, plain.bias
    with mock.patch.object(gated_norm, "PIECE_VALUES", 42):
        gated = gated_norm.gated_norm(features + 3, fast)
        assert_same(gated, F.glu(plain(features + 3), 1), features, *plain.parameters())
    torch.testing.assert_close(fast.state_dict(), plain.state_dict())


def test_spectral_norm_divides_by_the_largest_singular_value():
    conv = nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last)
    kernel = conv.weight
    normalise_spectrally(conv)
    conv.double()
    for _ in range(500):
        advance_spectral_norms(conv)
    assert_same(
        conv.weight, kernel / torch.linalg.matrix_norm(kernel.flatten(1), 2), kernel, rtol=1e-4, atol=1e-4
    )


def test_glu():
    features = random(2, 6, 4, 5)
    assert_same(glu(features), features[:, :3] * features[:, 3:].sigmoid(), features)


@given(st.sampled_from([1, 3]), st.integers(1, 6))
def test_sentence_as_a_bias(kernel, size):
    conv, features, sentences = JoiningConv(3, 5, 4, kernel).double(), random(2, 3, size, size), random(3, 5)
    rows = torch.tensor([0, 1, 0])
    tiled = sentences[..., None, None].expand(-1, -1, size, size)
    plain = nn.Conv2d.forward(conv, torch.cat([features[rows], tiled], dim=1))
    assert_same(conv(features, sentences, rows), plain, features, sentences, *conv.parameters())


@pytest.mark.parametrize("recipe", ["dm-manigan", "attngan", "gan-cls", "gawwn"])
def test_real_fake_and_wrong_in_one_discriminator_pass(recipe):
    objective = small_objective("synthesis", None, recipe)
    task = objective.prepare(small_batch(size=objective.image_size))
    drawing, network = objective.forward(task), objective.discriminators[str(objective.image_size)]

    def cross_entropies(images, text, target):
        found = network(images.detach(), Pairs(torch.arange(4), text, task.boxes))
        logits = [logit for logit in found if logit is not None]
        return [F.binary_cross_entropy(logit.sigmoid(), torch.full((4,), target)) for logit in logits]

    real = cross_entropies(task.reals[-1], task.own_text, 1.0)
    fake = cross_entropies(drawing.views[0].images[-1], task.views[0], 0.0)
    wrong = cross_entropies(task.reals[-1], task.own_text.select(torch.tensor([1, 2, 3, 0])), 0.0)[0]
    fast = objective.discriminator_losses(task, drawing)[f"discriminator_{objective.image_size}"]
    plain = sum(real) / 2 + (sum(fake) + wrong) / 3 if len(real) == 2 else real[0] + (fake[0] + wrong) / 2
    assert_same(fast, plain, *network.parameters(), rtol=1e-3, atol=1e-4)


@given(LENGTHS)
def test_text_encoder_is_a_packed_bidirectional_lstm(lengths):
    encoder = LstmEncoder(
        EncoderSettings(backbones="small", features=6, image_size=16, embedding=4, dropout=0), 9
    ).double()
    lstm = nn.LSTM(4, 3, batch_first=True, bidirectional=True).double()
    weights = dict(encoder.forward_lstm.named_parameters())
    weights |= {f"{name}_reverse": weight for name, weight in encoder.backward_lstm.named_parameters()}
    for name, weight in weights.items():
        setattr(lstm, name, weight)
    tokens = torch.randint(1, 9, (len(lengths), 6)) * random_text(lengths).mask
    packed = pack_padded_sequence(encoder.embedding(tokens), lengths, batch_first=True, enforce_sorted=False)
    outputs, (finals, _) = lstm(packed)
    text = encoder(tokens)
    assert_same(text.words, pad_packed_sequence(outputs, True, total_length=6)[0], *encoder.parameters())
    assert_same(text.sentence, torch.cat(list(finals), dim=1), *encoder.parameters())


@given(LENGTHS)
def test_damsm_word_scores(lengths):
    regions, text = random(3, 5, 2, 2), random_text(lengths)

    def score(image, words):
        image = image.flatten(1).T
        contexts = (4 * (words @ image.T).softmax(0)).softmax(1) @ image
        return 10 * (5 * F.cosine_similarity(words, contexts)).exp().sum().log()

    captions = [words[:length] for words, length in zip(text.words, lengths, strict=True)]
    plain = torch.stack([score(image, words) for image in regions for words in captions]).view(3, -1)
    fast = word_scores(regions, text.words, text.mask, Gammas(gamma1=4, gamma2=5, gamma3=10))
    assert_same(fast, plain, regions, text.words)


def memory_by_the_equations(memory, features, words):
    pixels = features.flatten(1).T
    mean = pixels.detach().mean(0)
    gates = [(memory.word_gate(word) + memory.image_gate(mean)).sigmoid() for word in words]
    slots = [
        memory.write_word(word).relu() * gate + memory.write_image(mean).relu() * (1 - gate)
        for word, gate in zip(words, gates, strict=True)
    ]
    responses = []
    for pixel in pixels:
        addresses = torch.stack([memory.key(slot).relu() @ pixel for slot in slots]).softmax(0)
        read = sum(
            address * memory.value(slot).relu() for address, slot in zip(addresses, slots, strict=True)
        )
        gate = memory.response_gate(torch.cat([pixel, read])).sigmoid()
        responses.append(read * gate + pixel * (1 - gate))
    return torch.stack(responses).T


def word_attention_by_the_equations(attention, features, words):
    projected = attention.project(words)
    return torch.stack([(projected @ pixel).softmax(0) @ projected for pixel in features.flatten(1).T]).T


def channel_attention_by_the_equations(attention, features, words):
    projected = attention.project(words)
    return torch.stack([(projected @ channel).softmax(0) @ projected for channel in features.flatten(1)])


@pytest.mark.parametrize(
    ("build", "by_the_equations"),
    [
        (lambda: DynamicMemory(3, 5, 6), memory_by_the_equations),
        (lambda: WordAttention(3, 5), word_attention_by_the_equations),
        (lambda: WordToChannelAttention(2, 5), channel_attention_by_the_equations),
    ],
)
@given(lengths=LENGTHS)
def test_reading_words_in_a_padded_batch(build, by_the_equations, lengths):
    reader, features, text = build().double(), random(len(lengths), 3, 2, 2), random_text(lengths)
    plain = torch.stack(
        [by_the_equations(reader, features[n], text.words[n, :length]) for n, length in enumerate(lengths)]
    )
    assert_same(reader(features, text).flatten(2), plain, features, text.words, *reader.parameters())


def test_affine_combination():
    acm, features, photo = AffineCombination(3, 4, 5).double(), random(2, 3, 32, 32), random(2, 4, 16, 16)
    nn.init.normal_(acm.no_photo)
    seen = torch.stack([photo[0], acm.no_photo[:, None, None].expand(4, 16, 16)])
    shared = F.conv2d(F.interpolate(seen, scale_factor=2), acm.shared.weight, acm.shared.bias, padding=1)
    scale, shift = acm.scale_and_shift(shared).chunk(2, dim=1)
    fast = acm(features, photo, torch.tensor([True, False]))
    assert_same(fast, features * (1 + scale) + shift, features, photo, *acm.parameters())
    torch.testing.assert_close(acm(features, None, None)[1], fast[1])
