"""The test hub's configuration. JupyterHub runs this file."""

import json
import os

from jupyterhub.spawner import SimpleLocalProcessSpawner

given = json.loads(os.environ["HUB_UNDER_TEST"])


class Spawner(SimpleLocalProcessSpawner):
    """Starts a real server. With the option `port`, it points at one that is there already."""

    async def start(self):
        if port := self.user_options.get("port"):
            return "127.0.0.1", port
        return await super().start()

    async def poll(self):
        return None if self.user_options.get("port") else await super().poll()

    async def stop(self, now=False):
        if not self.user_options.get("port"):
            await super().stop(now=True)


c = get_config()  # noqa: F821
c.JupyterHub.bind_url = f"http://127.0.0.1:{given['public']}/jupyter/"
c.JupyterHub.hub_bind_url = f"http://127.0.0.1:{given['hub']}"
c.JupyterHub.db_url = "sqlite://"
c.JupyterHub.cookie_secret = os.urandom(32)
c.JupyterHub.authenticator_class = "null"
c.JupyterHub.allow_named_servers = True
c.JupyterHub.concurrent_spawn_limit = 0
c.JupyterHub.last_activity_interval = given["activity_interval"]
c.JupyterHub.token_expires_in_max_seconds = given["longest_token"]
c.JupyterHub.log_level = "WARN"
c.JupyterHub.services = [
    {"name": name, "api_token": f"s3cret-{name}-token"} for name in given["roles"]
]
c.JupyterHub.load_roles = [
    {"name": f"for-{name}", "services": [name], "scopes": scopes}
    for name, scopes in given["roles"].items()
]
c.JupyterHub.load_groups = {"staff": {"users": []}}
c.ConfigurableHTTPProxy.should_start = False
c.ConfigurableHTTPProxy.api_url = f"http://127.0.0.1:{given['proxy']}"
c.JupyterHub.spawner_class = Spawner
c.Spawner.home_dir_template = given["home"] + "/{username}"
c.Spawner.apply_user_options = lambda spawner, options: None
c.Spawner.args = ["--allow-root", "--ServerApp.terminado_settings=shell_command=['/bin/sh']"]
c.Spawner.environment = {"JUPYTERHUB_ACTIVITY_INTERVAL": str(given["activity_interval"])}
c.Spawner.http_timeout = c.Spawner.start_timeout = 120
# In the hub's process group, so that they end with it.
c.Spawner.popen_kwargs = {"start_new_session": False}
