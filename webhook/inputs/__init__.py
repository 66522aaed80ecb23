"""Files that users write: manifests, read as leniently as is safe."""
