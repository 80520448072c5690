"""Tests every GPU path against its reference, then prints the GPU rows of docs/performance.md.

It needs no Ray, MLflow or download. With `--device cpu` it runs every check that does not need CUDA.
"""

import argparse
import copy
import os
import sys
import tempfile
import time
import traceback
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
import torchvision
from torch.testing import assert_close

import gpu_rows
from measure import write_parser
from sketchlab.config.resolve import resolve
from sketchlab.data.dataset import fitted, prepare
from sketchlab.errors import UserError
from sketchlab.hardware import choose_device, device_name, fastest_precision
from sketchlab.inference.predictor import Predictor
from sketchlab.metrics.networks import Network
from sketchlab.storage import Folder
from sketchlab.training.assets import Assets
from sketchlab.training.batches import Batches
from sketchlab.training.checkpoint import TrainState, restore_checkpoint, save_checkpoint
from sketchlab.training.distributed import ProcessGroup
from sketchlab.training.gan import Gan
from sketchlab.training.loop import Task, execute
from sketchlab.training.losses import perceptual_on
from sketchnets.ops.deformable import deformable_conv

CPU = torch.device("cpu")
SMALL = {
    "model.width": 4,
    "data.size": "40x36",
    "train.precision": "float32",
    "eval.metrics": "scoot,fsim",
    "eval.gain": "scoot,fsim",
}
# Eleven pairs in twos end each epoch on a short batch, and the second epoch has another learning rate.
SMALL |= {"train.batch": 2, "train.epochs": 2, "train.decay": 0.5, "train.ema": 0.9}
PAIRS = 11
PANET = SMALL | {"model.name": "panet"}
SCAGAN = SMALL | {"model.name": "scagan", "train.diffaugment": True, "data.shift": 0.1, "data.masks": "hard"}
NO_DROPOUT = {"model.dropout": 0}  # devices and workers draw different random numbers


def batches(settings, group, dtype=torch.float64):
    images = fitted(prepare(None), settings.data.size, settings.data.fit)
    return Batches(images, range(PAIRS), settings, group, with_masks=True, dtype=dtype)


def trained(keys, group, epochs=(1, 2), gan=None, dtype=torch.float64):
    gan = gan or Gan(resolve(keys), group, dtype)
    for epoch in epochs:
        gan.begin_epoch(epoch)
        for batch in batches(gan.settings, group, dtype).of_epoch(epoch):
            gan.step(batch)
    return gan


def assert_same_weights(one, other):
    for network in ("generator", "discriminator", "average"):
        weights = (getattr(gan, network).state_dict() for gan in (one, other))
        assert_close(*weights, rtol=0, atol=1e-7, check_device=False)  # a step moves a weight by 2e-4


def deformable_convolution_equals_torchvisions(device, _folder):
    shapes = (2, 5, 19, 23), (2, 18, 19, 23), (4, 5, 3, 3), (4,)
    inputs = [(3 * torch.randn(shape, dtype=torch.float64, device=device)).requires_grad_() for shape in shapes]
    outputs = deformable_conv(*inputs), torchvision.ops.deform_conv2d(*inputs, padding=1)
    assert_close(*outputs)
    assert_close(*(torch.autograd.grad(output.square().sum(), inputs) for output in outputs))


def training_equals_the_cpus(device, _folder):
    for keys in (PANET | NO_DROPOUT, PANET | {"model.preset": "paper"}, SCAGAN):
        assert_same_weights(trained(keys, ProcessGroup(device)), trained(keys, ProcessGroup(CPU)))


def mixed_precision_follows_float32(device, _folder):
    for keys in (PANET | NO_DROPOUT, SCAGAN):
        gradients = []
        for precision in ("float32", "bfloat16"):
            gan = Gan(resolve(keys | {"model.width": 8, "train.precision": precision}), ProcessGroup(device))
            gan.begin_epoch(1)
            gan.step(next(batches(gan.settings, gan.group, torch.float32).of_epoch(1)))
            gradients.append(torch.cat([w.grad.flatten() for w in gan.generator.parameters() if w.requires_grad]))
        assert not torch.equal(*gradients)
        assert F.cosine_similarity(*gradients, dim=0) > 0.95


def a_checkpoint_resumes_exactly(device, folder):
    for keys in (PANET, PANET | {"train.cuda_graph": True}):
        save_checkpoint(Folder.at(folder), trained(keys, ProcessGroup(device), [1]), TrainState(epoch=1))
        restore_checkpoint(Folder.at(folder), resumed := Gan(resolve(keys), ProcessGroup(device), torch.float64))
        assert_same_weights(trained(keys, ProcessGroup(device), [2], resumed), trained(PANET, ProcessGroup(device)))


def a_whole_run_draws_as_on_the_cpu(device, folder):
    settings = resolve(PANET | {"train.precision": fastest_precision(device), "train.batch": 16, "eval.size": 32})
    dataset = prepare(None)
    *_, ended = execute(Task("run", settings, Assets.of(dataset), Folder.at(folder), test=True), ProcessGroup(device))
    assert ended.status == "finished", ended
    here, there = (Predictor.load(folder, str(place)).draw(dataset.photo(0)).astype(int) for place in (device, CPU))
    assert np.abs(here - there).max() <= 1


def pretrained_kinds_of_network_equal_the_cpus(device, folder):
    """FID's, the perceptual loss's and the face parser, each with random weights."""
    photos, resnet = [prepare(None).photo(row) for row in range(2)], torchvision.models.resnet18().eval()
    found = [Network("", copy.deepcopy(resnet).to(place), place).embed(photos) for place in (device, CPU)]
    assert_close(*map(np.array, found), rtol=1e-3, atol=1e-3)

    images, loss = torch.rand(2, 1, 1, 32, 32, dtype=torch.float64), perceptual_on_a_resnet()
    assert_close(*(loss.to(place, torch.float64)(*images.to(place)).cpu() for place in (device, CPU)))

    from sketchlab.data.face_parser import FaceParser

    write_parser(folder)
    here = FaceParser(str(folder))(photos)
    with mock.patch("torch.cuda.is_available", return_value=False):
        assert np.abs(np.array(here, int) - FaceParser(str(folder))(photos)).max() <= 2


def perceptual_on_a_resnet():
    import timm

    return perceptual_on(timm.create_model("resnet18").eval(), "resnet18", ("act1", "layer2"))


def two_workers_equal_one_with_twice_the_batch(device, folder):
    """Over NCCL on two GPUs. On one, the workers share it and talk over gloo."""
    torch.multiprocessing.spawn(_worker, (device, folder), nprocs=2)


def _worker(rank, device, folder):
    two_gpus = device.type == "cuda" and torch.cuda.device_count() > 1
    if two_gpus:
        torch.cuda.set_device(device := torch.device("cuda", rank))
    torch.set_num_threads(1)
    dist.init_process_group("nccl" if two_gpus else "gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    together = trained(SCAGAN | {"train.batch": 1}, ProcessGroup(device, rank, 2))
    dist.destroy_process_group()
    assert_same_weights(together, trained(SCAGAN, ProcessGroup(device)))


def a_cuda_graph_equals_eager_steps(device, _folder):
    for keys in (PANET, SCAGAN):
        with mock.patch.object(torch.cuda, "graph", wraps=torch.cuda.graph) as recorder:
            replayed = trained(keys | {"train.cuda_graph": True}, ProcessGroup(device))
        assert recorder.call_count == 2  # once for each learning rate
        assert_same_weights(replayed, trained(keys, ProcessGroup(device)))

        # Mixed precision is not deterministic, so only the direction of the weights' change is compared.
        mixed, moves = keys | {"train.precision": fastest_precision(device)}, []
        for graph in (False, True):
            gan = Gan(resolve(mixed | {"train.cuda_graph": graph}), ProcessGroup(device))
            start = _weights(gan)
            moves.append(_weights(trained(mixed, gan.group, gan=gan, dtype=torch.float32)) - start)
        assert F.cosine_similarity(*moves, dim=0) > 0.8


def _weights(gan):
    return torch.cat([weight.detach().flatten() for weight in gan.generator.parameters()])


def an_epoch_never_waits_for_the_gpu(device, _folder):
    for keys in (PANET, SCAGAN):
        gan = trained(
            keys | {"train.precision": fastest_precision(device)}, ProcessGroup(device), [1], dtype=torch.float32
        )
        with _waiting_forbidden():
            trained(keys, ProcessGroup(device), [2], gan, torch.float32)


@contextmanager
def _waiting_forbidden():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


CUDA_ONLY = [an_epoch_never_waits_for_the_gpu, a_cuda_graph_equals_eager_steps]
CHECKS = [
    deformable_convolution_equals_torchvisions,
    training_equals_the_cpus,
    mixed_precision_follows_float32,
    a_whole_run_draws_as_on_the_cpu,
    pretrained_kinds_of_network_equal_the_cpus,
    two_workers_equal_one_with_twice_the_batch,
    *CUDA_ONLY,  # graphs come last, since a capture that fails may ruin CUDA's context
    a_checkpoint_resumes_exactly,
]


def passes(check, device):
    began, name = time.monotonic(), check.__name__.replace("_", " ")
    torch.manual_seed(0)
    try:
        with tempfile.TemporaryDirectory() as folder:
            check(device, Path(folder))
    except Exception:
        print(f"FAILED: {name}\n{traceback.format_exc()}", flush=True)
        return False
    print(f"passed: {name} ({time.monotonic() - began:.0f} s)", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, help="the plain implementation's script; without it, no ratios")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", choices=["checks", "rows"])
    arguments = parser.parse_args()
    try:
        device = choose_device(arguments.device)
    except UserError:
        parser.error(f"There is no {arguments.device} here. Use a GPU machine, or --device cpu for a dry run.")
    if arguments.baseline and not arguments.baseline.is_file():
        parser.error(f"{arguments.baseline} does not exist. Name the baseline's script, or leave it out.")
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    print(f"On {device_name(device)}, torch {torch.__version__}.", flush=True)
    if not arguments.baseline:
        print("There is no baseline, so there will be no ratios. Name one: make gpu-check BASELINE=PATH.")
    checks = [check for check in CHECKS if device.type == "cuda" or check not in CUDA_ONLY]
    results = [] if arguments.only == "rows" else [passes(check, device) for check in checks]
    if arguments.only != "checks":
        results.append(gpu_rows.print_rows(arguments.baseline, device))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
