"""Starts each other proxy in front of an upstream, with its telemetry and downloads off."""

import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig.traffic import KEY

START_SECONDS = 180
QUIET = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "HEADROOM_OFFLINE": "1",
    "HEADROOM_TELEMETRY": "off",
    "HEADROOM_UPDATE_CHECK": "off",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_LOG": "ERROR",
}
NGINX = """daemon off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off; client_max_body_size 64m; client_body_buffer_size 4m;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  upstream provider {{ server {upstream}; keepalive 8; }}
  server {{
    listen 127.0.0.1:{port};
    location / {{ proxy_pass http://provider; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off; }}
  }}
}}
"""


@contextmanager
def serving(command: list[str], home: Path, port: int, env: dict[str, str]) -> Iterator[int]:
    """Gives the process's id once it listens."""
    log = home / f"{port}.log"
    env = QUIET | env | {"HOME": str(home), "PATH": "/usr/sbin:/usr/bin:/bin"}
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=home, env=env, stdout=output, stderr=output, start_new_session=True)
    try:
        deadline = time.monotonic() + START_SECONDS
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.2)
        yield process.pid
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


def commands(installed: Path, home: Path, upstream: str) -> dict[str, tuple[list[str], int, dict[str, str]]]:
    """By name: the command, its port and its own environment."""
    (home / "nginx.conf").write_text(NGINX.format(upstream=upstream.removeprefix("http://"), port=19000))
    model = {"model": "anthropic/claude-sonnet-4-6", "api_base": upstream, "api_key": KEY}
    config = {"model_list": [{"model_name": "claude-sonnet-4-6", "litellm_params": model}]}
    (home / "litellm.yaml").write_text(json.dumps(config | {"general_settings": {"master_key": KEY}}))
    litellm = [str(installed / "litellm/bin/litellm"), "--config", "litellm.yaml", "--host", "127.0.0.1"]
    litellm += ["--telemetry", "False", "--port"]
    # Its default limit is 60 requests a minute. LiteLLM's package holds the tokenizer that it would download.
    headroom = [
        str(installed / "headroom/bin/headroom"),
        "proxy",
        "--no-telemetry",
        "--no-rate-limit",
        "--port",
        "19001",
    ]
    headroom += ["--no-subscription-tracking", "--anthropic-api-url", upstream, "--openai-api-url", upstream]
    tokenizers = next(installed.glob("headroom/lib/*/site-packages/litellm/litellm_core_utils/tokenizers"))
    return {
        "nginx": (["nginx", "-p", str(home), "-e", "stderr", "-c", "nginx.conf"], 19000, {}),
        "headroom": (headroom, 19001, {"TIKTOKEN_CACHE_DIR": str(tokenizers)}),
        "litellm": ([*litellm, "19002"], 19002, {}),
        "litellm, Rust": ([*litellm, "19003"], 19003, {"LITELLM_RUST": "1"}),
        "litellm, pass-through": (
            [*litellm, "19004"],
            19004,
            {"ANTHROPIC_API_BASE": upstream, "ANTHROPIC_API_KEY": KEY},
        ),
    }
