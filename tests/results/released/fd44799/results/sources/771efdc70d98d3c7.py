# Base: v001_plain
NAME = 'tiled'
A = 1  # tune: 1..4
import os, threading, time
import torch


def custom_kernel(data):
    x, y = data[:2]
    return 2 * x + y
