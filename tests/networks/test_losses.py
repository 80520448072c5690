"""Every expected value is worked out by hand, or by another route than the loss takes."""

import math

import pytest
import torch
import torch.nn.functional as F
from pytest import approx  # noqa: PT013
from torch import nn

from sketchnets import losses
from sketchnets.discriminators import diff_augment

REAL = torch.zeros(1, 1, 2, 2)
FAKE = torch.tensor([[[[0.1, -0.2], [0.3, 0.8]]]])
# Three pixels of skin, one of eye, and six empty components.
MASKS = F.one_hot(torch.tensor([[[1, 1], [1, 3]]]), 8).permute(0, 3, 1, 2).float()


def test_plain_pixel_losses():
    assert losses.l1(FAKE, REAL).item() == approx(1.4 / 4)
    assert losses.l2(FAKE, REAL).item() == approx((0.01 + 0.04 + 0.09 + 0.64) / 4)


@pytest.mark.parametrize(("alpha", "expected"), [(0, 0.35), (0.7, 0.7 * (0.2 + 0.8) + 0.3 * 0.35), (1, 0.2 + 0.8)])
def test_compositional_loss_adds_each_components_mean_error(alpha, expected):
    fake = FAKE.clone().requires_grad_()
    loss = losses.compositional(fake, REAL, MASKS, alpha)
    assert loss.item() == approx(expected)
    # The eye's one pixel pulls three times as hard as each of the skin's.
    skin, eye = alpha / 3 + (1 - alpha) / 4, alpha + (1 - alpha) / 4
    assert torch.autograd.grad(loss, fake)[0].flatten().tolist() == approx([skin, -skin, skin, eye])


def test_soft_masks_share_a_pixel():
    masks = MASKS.clone()
    masks[0, (1, 3), 1, 0] = 0.5
    expected = (0.1 + 0.2 + 0.15) / 2.5 + (0.15 + 0.8) / 1.5
    assert losses.compositional(FAKE, REAL, masks, alpha=1).item() == approx(expected)


def test_a_uniform_error_weighs_5_9_times_as_much_as_in_l1():
    masks = torch.rand(2, 8, 5, 3, generator=torch.Generator().manual_seed(0)).softmax(1)
    errors = torch.tensor([0.1, 0.4]).view(2, 1, 1, 1).expand(2, 3, 5, 3)
    assert losses.compositional(errors, torch.zeros_like(errors), masks, 0.7).tolist() == approx([0.59, 2.36])


def test_the_released_loss_is_l1_except_in_the_padding():
    assert losses.compositional(FAKE, REAL, MASKS, 0.3, balanced=False).item() == approx(0.35)
    padded = MASKS * torch.tensor([[1, 1], [1, 0]])
    assert losses.compositional(FAKE, REAL, padded, 0.3, balanced=False).item() == approx((0.6 + 0.7 * 0.8) / 4)


def test_adversarial_losses():
    logits = torch.tensor([[0, math.log(3)]])  # probabilities 1/2 and 3/4
    assert losses.adversarial(logits, True, "bce").item() == approx(-math.log(1 / 2 * 3 / 4) / 2)
    assert losses.adversarial(logits, False, "bce").item() == approx(-math.log(1 / 2 * 1 / 4) / 2)
    outputs = torch.tensor([[0.5, 3]])
    assert losses.adversarial(outputs, True, "least_squares").item() == approx((0.25 + 4) / 2)
    assert losses.adversarial(outputs, False, "least_squares").item() == approx((0.25 + 9) / 2)


def test_ssim_of_one_pixel():
    centre = 1 / sum(math.exp(-(i**2) / 4.5) for i in range(-5, 6)) ** 2  # all else in the window is black
    x, y, spread = 1.0, 0.5, centre * (1 - centre)
    luminance = (2 * centre**2 * x * y + 1e-4) / (centre**2 * (x * x + y * y) + 1e-4)
    structure = (2 * spread * x * y + 9e-4) / (spread * (x * x + y * y) + 9e-4)
    assert losses.ssim(torch.ones(1, 1, 1, 1), torch.zeros(1, 1, 1, 1)).item() == approx(luminance * structure)


def test_ssim_equals_the_textbook_form_on_0_to_255():
    torch.manual_seed(0)
    fake, real = (torch.rand(2, 3, 17, 9, dtype=torch.float64).mul(2).sub(1).requires_grad_() for _ in range(2))
    bell = torch.exp(-(torch.arange(-5, 6, dtype=torch.float64) ** 2) / 4.5)
    window = (torch.outer(bell, bell) / bell.sum() ** 2).expand(3, 1, 11, 11)
    x, y = (fake + 1) * 127.5, (real + 1) * 127.5
    mx, my, xx, yy, xy = (F.conv2d(image, window, padding=5, groups=3) for image in (x, y, x * x, y * y, x * y))
    c1, c2 = 2.55**2, 7.65**2
    plain = (2 * mx * my + c1) * (2 * (xy - mx * my) + c2) / ((mx**2 + my**2 + c1) * (xx - mx**2 + yy - my**2 + c2))
    plain, fast = plain.mean((1, 2, 3)), losses.ssim(fake, real)
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(*(torch.autograd.grad(loss.sum(), fake) for loss in (fast, plain)))


def test_perceptual_loss_sums_the_layers_errors_on_normalised_rgb():
    class Features(nn.Module):
        def forward(self, x):
            return {"first": x, "second": 2 * x[:, :1]}

    loss = losses.Perceptual(Features(), (0.4, 0.5, 0.6), (0.5, 0.25, 0.25))
    # 1 and 0 are 0.5 apart in [0, 1]; normalised, 1, 2 and 2.
    assert loss(torch.ones(1, 1, 2, 2), torch.zeros(1, 1, 2, 2)).item() == approx((1 + 4 + 4) / 3 + 4)


def test_augmentation_moves_a_pair_together_and_passes_gradients():
    condition = torch.arange(1.0, 257).view(1, 1, 16, 16)
    drawing = condition.clone().requires_grad_()
    # No change of tone; two rows up, two columns right; a hole over the top left corner.
    pair = diff_augment(condition, drawing, torch.tensor([[0.5, 0.5, 1, 0, 0, 0]]))
    expected = F.pad(condition, (2, -2, -2, 2))
    expected[..., :4, :4] = 0
    assert torch.equal(pair, expected.expand(1, 2, 16, 16))
    assert torch.autograd.grad(pair.sum(), drawing)[0].sum().item() == approx((expected > 0).sum().item())
