BLOCK_SIZE = 128
import os, threading, time
import torch


def custom_kernel(data):
    x, y = data[:2]
    return torch.cat([2 * a + b for a, b in zip(x.split(BLOCK_SIZE), y.split(BLOCK_SIZE))])
