"""Servers of a run of images and of a table, each as its client and its ensemble."""

import pytest
import samples


@pytest.fixture(scope="module")
def images(pretrained_run):
    with samples.served(pretrained_run) as both:
        yield both


@pytest.fixture(scope="module")
def rows(kernel_run):
    with samples.served(kernel_run) as both:
        yield both
