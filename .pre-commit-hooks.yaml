- id: ballast-check
  name: ballast check
  description: Fail if the manifests would stall a rollout, block a drain, or not survive a zone's loss.
  language: python
  entry: ballast check
  args: [manifests, --no-cluster]
  files: \.(ya?ml|json)$
  # A Deployment and its budget may be in different files, so each run reads the whole folder.
  pass_filenames: false
