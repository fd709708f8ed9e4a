# Base: v004_tiled
NAME = 'fused'
A = 1  # tune: 1..2
import os, threading, time
import torch


def custom_kernel(data):
    x, y = data[:2]
    return 2 * x + y
