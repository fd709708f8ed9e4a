
import os, threading, time
import torch


def custom_kernel(data):
    x, y = data[:2]
    return x + y
