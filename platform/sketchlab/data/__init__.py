"""Turns what `--data` names into a data set, and prepares faces for CA-GAN.

`dataset.prepare` takes these steps: `source` mirrors a bucket, `readers` list the pairs of each layout, `discovery`
pools and names them, `samples` decodes and checks them, and `dataset` keeps them in one Arrow file.
`masking`, `align` and `inspection` are the commands `masks`, `align` and `data`.
"""
