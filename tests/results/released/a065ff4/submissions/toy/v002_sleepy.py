MS = 1  # tune: 1, 2
import os, threading, time
import torch


def custom_kernel(data):
    x, y = data[:2]
    time.sleep(MS / 1000)
    return 2 * x + y
