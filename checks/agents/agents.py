"""How a user sets up each agent with an upstream of their own, and what its tools are called."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from rig.conversation import Format
from rig.forge import write
from rig.streams import ToolCall


@dataclass(frozen=True)
class Agent:
    model: str
    form: Format = Format.MESSAGES
    program: ClassVar[str]
    headless: ClassVar[list[str]]

    @property
    def key(self) -> str:
        return f"dummy-key-of-{self.program}"

    def configure(self, home: Path, url: str) -> Path:
        """Writes the user's settings, and returns their path."""
        raise NotImplementedError

    def read(self, path: Path) -> ToolCall:
        raise NotImplementedError

    def recall(self, reference: str) -> ToolCall:
        return ToolCall("bash", {"command": f"forgectl recall {reference}"})


class Claude(Agent):
    program = "claude"
    headless: ClassVar[list[str]] = ["-p"]

    def configure(self, home: Path, url: str) -> Path:
        path = home / ".claude/settings.json"
        write(path, {"model": self.model, "env": {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": self.key}})
        return path

    def read(self, path: Path) -> ToolCall:
        return ToolCall("Read", {"file_path": str(path)})

    def recall(self, reference: str) -> ToolCall:
        return ToolCall("mcp__forge__recall", {"reference": reference})


class Codex(Agent):
    """Its models call every tool from JavaScript."""

    program = "codex"
    headless: ClassVar[list[str]] = ["exec"]
    QUIET = "check_for_update_on_startup = false\nanalytics.enabled = false\nfeatures.plugins = false\n"

    def configure(self, home: Path, url: str) -> Path:
        write(home / ".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": self.key})
        path = home / ".codex/config.toml"
        # Its own sandbox cannot be nested in every container.
        sandbox = 'sandbox_mode = "danger-full-access"'
        write(path, f'model = "{self.model}"\nopenai_base_url = "{url}/v1"\n{sandbox}\n{self.QUIET}')
        return path

    def read(self, path: Path) -> ToolCall:
        command = json.dumps(f"cat {path.parent.name}/{path.name}")
        return ToolCall("exec", f"text((await tools.exec_command({{cmd: {command}, login: false}})).output)")

    def recall(self, reference: str) -> ToolCall:
        call = f"tools.mcp__forge__recall({{reference: {json.dumps(reference)}}})"
        return ToolCall("exec", f"text((await {call}).content[0].text)")


class Opencode(Agent):
    program = "opencode"
    headless: ClassVar[list[str]] = ["run"]

    def configure(self, home: Path, url: str) -> Path:
        name, package = {
            Format.MESSAGES: ("anthropic", "@ai-sdk/anthropic"),
            Format.RESPONSES: ("openai", "@ai-sdk/openai"),
            Format.CHAT: ("own", "@ai-sdk/openai-compatible"),
        }[self.form]
        options = {"baseURL": f"{url}/v1", "apiKey": self.key}
        limit = {"context": 1_000_000, "output": 64_000}
        provider = {"npm": package, "options": options, "models": {self.model: {"limit": limit}}}
        model = f"{name}/{self.model}"
        path = home / ".config/opencode/opencode.json"
        schema = "https://opencode.ai/config.json"
        write(path, {"$schema": schema, "model": model, "small_model": model, "provider": {name: provider}})
        return path

    def read(self, path: Path) -> ToolCall:
        return ToolCall("read", {"filePath": str(path)})


class Pi(Agent):
    program = "pi"
    headless: ClassVar[list[str]] = ["-p"]

    def configure(self, home: Path, url: str) -> Path:
        name, api, base = {
            Format.MESSAGES: ("anthropic", "anthropic-messages", url),
            Format.RESPONSES: ("openai", "openai-responses", f"{url}/v1"),
            Format.CHAT: ("own", "openai-completions", f"{url}/v1"),
        }[self.form]
        models = [{"id": self.model, "contextWindow": 1_000_000}]
        write(home / ".pi/agent/settings.json", {"defaultProvider": name, "defaultModel": self.model})
        path = home / ".pi/agent/models.json"
        write(path, {"providers": {name: {"baseUrl": base, "api": api, "apiKey": self.key, "models": models}}})
        return path

    def read(self, path: Path) -> ToolCall:
        return ToolCall("read", {"path": str(path)})


class Gemini(Agent):
    program = "gemini"
    headless: ClassVar[list[str]] = ["-p"]
    QUIET: ClassVar[dict[str, dict[str, bool]]] = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
    }

    def configure(self, home: Path, url: str) -> Path:
        write(home / ".gemini/.env", f"GEMINI_API_KEY={self.key}\nGOOGLE_GEMINI_BASE_URL={url}\n")
        path, login = home / ".gemini/settings.json", {"auth": {"selectedType": "gemini-api-key"}}
        write(path, {**self.QUIET, "model": {"name": self.model}, "security": login})
        return path

    def read(self, path: Path) -> ToolCall:
        return ToolCall("read_file", {"file_path": str(path)})
