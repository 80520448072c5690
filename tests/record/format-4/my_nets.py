from torch import nn


class Net(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 1, 3, padding=1)

    def forward(self, image):
        return (0.5 * super().forward(image)).tanh()


def brightness(reference, candidate):
    return candidate.mean() / 255
