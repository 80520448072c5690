"""The page's charts and the papers' figures. Only `inputs`, `paper` and `sampling` import torch."""
