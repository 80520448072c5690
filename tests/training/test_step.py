import copy
import gc
import weakref

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from sketchlab.config.resolve import resolve
from sketchlab.data.dataset import fitted, prepare
from sketchlab.errors import UserError
from sketchlab.training.batches import Batches
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.gan import Gan, learning_rates
from sketchlab.training.losses import perceptual_loss, perceptual_on
from sketchnets import losses
from studies import TINY

CPU = torch.device("cpu")


def batches(settings, rows=range(4), group=None, dtype=torch.float64):
    images = fitted(prepare(None), settings.data.size, settings.data.fit)
    return Batches(images, rows, settings, group or ProcessGroup(CPU), with_masks=True, dtype=dtype)


@pytest.mark.parametrize("large", [2**21, 2000], ids=["updated at the end", "updated layer by layer"])
def test_a_step_equals_algorithm_1_written_plainly(large, monkeypatch):
    """D1, D2, G1, G2 in turn, each with a default Adam of its own, in ordinary memory layout."""
    monkeypatch.setattr("sketchlab.training.gan.LARGE_LAYER", large)
    settings = resolve(TINY | {"model.name": "scagan", "train.batch": 2, "train.lr_d": 4e-4})
    gan = Gan(settings, ProcessGroup(CPU), torch.float64)
    g, d = (copy.deepcopy(net).to(memory_format=torch.contiguous_format) for net in (gan.generator, gan.discriminator))
    adam = {
        net: torch.optim.Adam(net.parameters(), lr, (0.5, 0.999)) for nets, lr in ((g, 2e-4), (d, 4e-4)) for net in nets
    }

    def descend(network, loss):
        adam[network].zero_grad()
        loss.backward()
        adam[network].step()

    def judged(stage, sketch, label):
        logits = d[stage](torch.cat([given[stage], masks, sketch], 1))
        return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, label))

    gan.begin_epoch(1)
    for batch in batches(settings).of_epoch(1):
        gan.step(batch)
        photo, real, masks = (part.contiguous() for part in (batch.source, batch.target, batch.masks))
        first = g[0](photo, masks)
        given = [photo, torch.cat([photo, first.detach()], 1)]
        fakes = [first, g[1](given[1], masks)]
        for stage, fake in enumerate(fakes):
            descend(d[stage], (judged(stage, real, 1) + judged(stage, fake.detach(), 0)) / 2)
        for stage, fake in enumerate(fakes):
            descend(g[stage], judged(stage, fake, 1) + 10 * losses.compositional(fake, real, masks, 0.7).mean())
    assert_close(gan.generator.state_dict(), g.state_dict(), rtol=0, atol=1e-10)
    assert_close(gan.discriminator.state_dict(), d.state_dict(), rtol=0, atol=1e-10)


def test_large_gradients_are_freed_at_once_and_the_model_with_its_run(monkeypatch):
    monkeypatch.setattr("sketchlab.training.gan.LARGE_LAYER", 2000)
    gan = Gan(settings := resolve(TINY), ProcessGroup(CPU), torch.float64)
    gan.step(next(batches(settings).of_epoch(1)))
    large = [weight for weight in gan.generator.parameters() if weight.numel() >= 2000]
    assert [weight.grad for weight in large] == [None] * 6  # three of the encoder's, three of the decoder's
    held = weakref.ref(large[0])
    del gan, large
    gc.collect()
    assert held() is None


def test_adam_copies_no_gradient():
    gan = Gan(settings := resolve(TINY), ProcessGroup(CPU), torch.float64)
    gan.step(next(batches(settings).of_epoch(1)))
    with torch.profiler.profile() as profile:
        gan.optimisers["generator"].step()
    kernels = {event.key for event in profile.key_averages()}
    assert "aten::_fused_adam_" in kernels
    assert "aten::clone" not in kernels


class Launches(TorchDispatchMode):
    """Each kernel, with the shapes of its tensors and the values of its other arguments."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        if kernel.namespace == "aten":
            self.seen.append((str(kernel), tree_map_only(torch.Tensor, torch.Tensor.size, (args, kwargs))))
        return kernel(*args, **kwargs or {})


@pytest.mark.parametrize(
    "keys",
    [
        {"model.name": "panet", "train.ema": 0.9},
        {"model.name": "panet", "model.preset": "paper"},
        {"model.name": "scagan", "train.diffaugment": True, "data.shift": 0.1},
    ],
    ids=str,
)
def test_a_cuda_graph_could_replay_the_step(keys):
    """Other pairs and a later epoch launch the same kernels. None reads a value back, or leaves the run's device."""
    settings = resolve(TINY | keys | {"train.batch": 1, "train.decay": 1})
    gan, launched = Gan(settings, ProcessGroup(CPU), torch.float64), []
    for epoch, batch in enumerate(batches(settings, range(3)).of_epoch(1), 1):
        gan.begin_epoch(epoch)
        gan.step(batch)
        with torch.device("meta"), Launches() as launches:  # a tensor made on the default device would be an error
            gan.update(batch)
        launched.append(launches.seen)
    assert launched[0] == launched[1] == launched[2]
    kernels = {kernel.split(".")[1] for kernel, _ in launched[0]}
    assert {"convolution_backward", "_fused_adam_"} <= kernels
    assert not kernels & {"_local_scalar_dense", "nonzero", "lift_fresh", "equal", "masked_select"}


def test_panets_loss_is_the_released_sum():
    settings = resolve(TINY | {"model.name": "panet"})
    terms = Gan(settings, ProcessGroup(CPU), torch.float64).step(next(batches(settings).of_epoch(1)))
    assert_close(terms["generator"], terms["adversarial"] + 100 * terms["l1"] + 100 * terms["ssim"])


@pytest.mark.parametrize("name", ["panet", "cagan"])
def test_mixed_precision_follows_float32(name):
    gradients = []
    for precision in ("float32", "bfloat16"):
        settings = resolve(TINY | {"model.name": name, "model.width": 8, "train.precision": precision})
        gan = Gan(settings, ProcessGroup(CPU))
        gan.begin_epoch(1)
        gan.step(next(batches(settings, dtype=torch.float32).of_epoch(1)))
        gradients.append(torch.cat([w.grad.flatten() for w in gan.generator.parameters() if w.requires_grad]))
    assert not torch.equal(*gradients)
    assert F.cosine_similarity(*gradients, dim=0) > 0.95


def test_the_average_follows_the_generator():
    settings = resolve(TINY | {"train.ema": 0.15, "train.batch": 2})
    gan = Gan(settings, ProcessGroup(CPU), torch.float64)
    expected = copy.deepcopy(gan.generator.state_dict())
    for decay, batch in zip((0.1, 0.15), batches(settings).of_epoch(1), strict=True):  # it warms up from 1/10
        gan.step(batch)
        expected = {name: decay * expected[name] + (1 - decay) * w for name, w in gan.generator.state_dict().items()}
    assert_close(gan.average.state_dict(), expected)


def test_panets_rate_falls_tenfold_after_epoch_200():
    train = resolve({}).train
    assert learning_rates(train, 200) == (2e-4, 2e-4)
    assert learning_rates(train, 201) == pytest.approx((2e-5, 2e-5))


@pytest.mark.parametrize(("pairs", "workers", "batch"), [(7, 2, 1), (7, 3, 2), (1, 2, 1), (8, 2, 4)])
def test_workers_see_every_pair_once_an_epoch(pairs, workers, batch):
    settings = resolve(TINY | {"train.batch": batch})
    shares = [
        list(batches(settings, range(pairs), ProcessGroup(CPU, rank, workers)).of_epoch(3)) for rank in range(workers)
    ]
    met = [image.sum().item() for share in shares for step in share if step.weight for image in step.source]
    [whole] = batches(settings.changed("train", batch=pairs), range(pairs)).of_epoch(3)
    assert sorted(met) == pytest.approx(sorted(whole.source.sum((1, 2, 3)).tolist()))
    for step in zip(*shares, strict=True):  # DDP averages over workers
        assert np.mean([part.weight * len(part.source) for part in step]) == pytest.approx(1)


def test_photo_sketch_and_masks_are_flipped_and_shifted_together():
    still = resolve(TINY | {"data.fit": "resize", "train.batch": 8})
    [plain], [moved] = (batches(s, range(8)).of_epoch(1) for s in (still, still.changed("data", flip=True, shift=0.1)))
    plain, moved = (torch.cat([batch.source, batch.target, batch.masks], 1) for batch in (plain, moved))
    moves = [(flip, down, right) for flip in (0, 1) for down in range(-3, 4) for right in range(-3, 4)]
    found = [
        next(
            m
            for m in moves
            if torch.equal(F.pad(before.flip(2) if m[0] else before, (m[2], -m[2], m[1], -m[1])), after)
        )
        for before, after in zip(plain, moved, strict=True)
    ]
    assert len(set(found)) > 4
    assert {flip for flip, _, _ in found} == {0, 1}


def test_masks_sum_to_one_on_the_face_and_to_nothing_in_the_padding():
    soft, hard = (next(batches(resolve(TINY | {"data.masks": kind})).of_epoch(1)).masks for kind in ("soft", "hard"))
    for masks in (soft, hard):
        assert_close(masks.sum(1)[..., 3:29], torch.ones(4, 32, 26, dtype=torch.float64))
        assert masks[..., :3].sum() == 0
    assert hard.unique().tolist() == [0, 1]
    assert len(soft.unique()) > 10


@pytest.mark.slow
def test_the_perceptual_loss_takes_its_network_from_the_hub():
    keys = TINY | {"loss.perceptual": 5, "loss.perceptual_network": "timm/resnet18.a1_in1k"}
    settings = resolve(keys | {"loss.perceptual_layers": "act1,layer2"})
    terms = Gan(settings, ProcessGroup(CPU)).step(next(batches(settings, dtype=torch.float32).of_epoch(1)))
    assert terms["perceptual"].min() > 0
    assert_close(terms["generator"], terms["adversarial"] + 10 * terms["l1"] + 5 * terms["perceptual"])
    with pytest.raises(UserError, match=r"names relu1_1, which timm/resnet18\.a1_in1k lacks\. It has act1, layer1"):
        perceptual_loss(resolve(keys).loss)


def test_the_default_perceptual_loss_compares_the_released_layers_of_a_vgg_19():
    with torch.device("meta"):
        vgg = timm.create_model("vgg19_bn")
    torch.manual_seed(0)
    vgg.features.to_empty(device="cpu").eval().apply(lambda layer: getattr(layer, "reset_parameters", int)())
    loss = perceptual_on(vgg, "vgg", resolve({}).loss.perceptual_layers)
    fake, real = torch.rand(2, 1, 1, 16, 16).mul(2).sub(1).requires_grad_()
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    ours, theirs = (((image + 1) / 2).repeat(1, 3, 1, 1).sub(mean).div(deviation) for image in (fake, real))
    plain = sum(F.mse_loss(vgg.features[:end](ours), vgg.features[:end](theirs)) for end in (3, 26, 30))
    assert_close(loss(fake, real).sum(), plain)
    assert_close(*(torch.autograd.grad(total, fake) for total in (loss(fake, real).sum(), plain)))
    assert len(loss.features(ours)) == 3
