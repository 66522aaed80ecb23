"""The platforms that run notebooks. Each is one module, with a subclass of `Target`."""
