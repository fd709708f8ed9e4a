# Discovered: 91a2a93d98849418 (the base's code; delete this file to discover again)
# Base: v007_blocks
BLOCK_SIZE = 128  # tune: 32, 64, 128, 256, 512
import os, threading, time
import torch


def custom_kernel(data):
    x, y = data[:2]
    return torch.cat([2 * a + b for a, b in zip(x.split(BLOCK_SIZE), y.split(BLOCK_SIZE))])
