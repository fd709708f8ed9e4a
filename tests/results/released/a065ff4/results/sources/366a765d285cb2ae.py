# Hypothesis: one expression is enough
import os, threading, time
import torch


def custom_kernel(data):
    x, y = data[:2]
    return 2 * x + y
