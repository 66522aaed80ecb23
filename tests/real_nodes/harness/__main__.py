"""Installs the programs and builds the images, so that CI can do that beside its other steps."""

from tests.real_nodes.harness.bring_up import prepare

prepare()
