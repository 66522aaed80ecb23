"""Where the sandbox takes its programs from."""

import pytest

from webhook.api.errors import BallastError
from webhook.sandbox import programs


def test_a_named_folder_is_used_once_it_has_every_program(tmp_path, monkeypatch):
    monkeypatch.setenv(programs.ASSETS, str(tmp_path))
    for name in ("etcd", "kube-apiserver", "kubectl"):
        (tmp_path / name).touch(0o755)
    with pytest.raises(BallastError, match="lacks kube-controller-manager, kube-scheduler"):
        programs.control_plane()
    for name in ("kube-controller-manager", "kube-scheduler"):
        (tmp_path / name).touch(0o755)
    assert programs.control_plane() == tmp_path
