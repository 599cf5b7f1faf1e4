"""A made-up developer's month, and agents that call through the gateway as the check tells them to."""

import contextlib
import datetime as dt
import http.client
import json
import random
import time
from pathlib import Path
from urllib.parse import urlsplit

from rig.conversation import Block, Json
from rig.forge import Forge, write
from rig.streams import ToolCall
from rig.traffic import KEY, MARK, WORDS, source
from rig.upstream import Upstream

OPUS, SONNET, SOL = "claude-opus-5-6", "claude-sonnet-4-6", "gpt-6.2-sol"
ROUTING = "dynamic_routing: {enabled: true, strategy: measured}"
# A result that ends with this makes the model answer in words.
LAST = "(end)"
CALL_SECONDS = 12


def script(_: str, blocks: list[Block]) -> ToolCall | str:
    return "Done." if LAST in blocks[-1].text else ToolCall("Read", {"file_path": "a"})


class Agent:
    """One session, whose clock starts some minutes ago. With `plan`, it is on a subscription."""

    def __init__(self, url: str, name: str, model: str = SONNET, *, minutes_ago: float = 0, plan: bool = False) -> None:
        self.url, self.name, self.model, self.rng = urlsplit(url), name, model, random.Random(name)
        self.clock, self.messages = time.time() - 60 * minutes_ago, list[Json]()
        self.system, self.tools = f"You are {name}. " + "Keep changes small. " * 2400, ["Read"]
        login = {"authorization": "Bearer sk-ant-oat-dummy"} if plan else {"x-api-key": KEY}
        self.headers = {"x-claude-code-session-id": name, "anthropic-version": "2023-06-01"} | login

    def turn(self, prompt: str, reads: int = 1, size: int = 9000) -> None:
        self.messages.append({"role": "user", "content": [{"type": "text", "text": prompt}]})
        self.send()
        for left in reversed(range(reads)):
            call, path = f"toolu_{self.rng.getrandbits(64):x}", f"src/{'_'.join(self.rng.sample(WORDS, 2))}.rs"
            text = source(self.rng, self.rng.randint(size // 3, 2 * size)) + ("" if left else LAST)
            use = {"type": "tool_use", "id": call, "name": "Read", "input": {"file_path": path}}
            self.messages.append({"role": "assistant", "content": [use]})
            self.messages.append(
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": text}]}
            )
            self.send()
        self.messages.append({"role": "assistant", "content": [{"type": "text", "text": "Done."}]})

    def pause(self, minutes: int) -> None:
        """Any request tells the gateway the time, so that it sends the keep-alives that fall due."""
        self.clock += 60 * minutes
        self.request("GET", "/v1/models")

    def compact(self) -> None:
        self.messages.append({"role": "user", "content": [{"type": "text", "text": "Sum up the work so far."}]})
        self.send({"x-claude-code-request-class": "compaction"})
        self.messages = [
            {"role": "user", "content": [{"type": "text", "text": "The work so far: " + source(self.rng, 12_000)}]},
            {"role": "assistant", "content": [{"type": "text", "text": "Understood."}]},
        ]

    def send(self, headers: dict[str, str] | None = None) -> None:
        *earlier, last = self.messages
        request = {
            "model": self.model,
            "max_tokens": 8000,
            "tools": [{"name": name, "input_schema": {"type": "object"}} for name in self.tools],
            "system": [{"type": "text", "text": self.system, **MARK}],
            "messages": [*earlier, last | {"content": [last["content"][0] | MARK]}],
        }
        self.clock = min(self.clock + CALL_SECONDS, time.time())
        status, answer = self.request("POST", "/v1/messages", json.dumps(request), headers)
        if status != 200:
            raise RuntimeError(f"{status}: {answer[:500]!r}")

    def request(
        self, method: str, path: str, body: str = "", headers: dict[str, str] | None = None
    ) -> tuple[int, bytes]:
        sent = self.headers | {"x-forge-time": f"{self.clock:.3f}"} | (headers or {})
        with contextlib.closing(http.client.HTTPConnection(self.url.netloc, timeout=120)) as connection:
            connection.request(method, self.url.path + path, body, sent)
            response = connection.getresponse()
            return response.status, response.read()


class Plugin:
    """One session that reports its calls, and whose requests Forge never sees."""

    def __init__(self, forge: Forge, name: str, project: Path | None = None, *, minutes_ago: float = 0) -> None:
        self.forge, self.name, self.project = forge, name, project or forge.project
        self.clock, self.calls = time.time() - 60 * minutes_ago, 0

    def report(self, **events: object) -> Json:
        speaker = {"scope": {"dir": str(self.project)}, "agent": "claude", "agent_session": self.name}
        report = speaker | {"login": "key", "time_ms": int(1000 * self.clock)} | events
        return dict(self.forge("hook", "plugin", project=self.project, stdin=json.dumps(report)))

    def turn(self, prompt: str, read: int = 0, written: int = 20_000, *, model: str = SONNET, calls: int = 1) -> None:
        self.report(turn={"prompt": prompt, "model": model})
        tokens = {"cache_read": read, "cache_write": written, "output": 100}
        ended = [{"id": f"call-{self.calls + number}", "model": model, "tokens": tokens} for number in range(calls)]
        self.calls += calls
        self.report(ended=ended, turn_ended=True)


def gateway(forge: Forge, upstream: Upstream, project: Path, *flags: str) -> str:
    return str(forge(*flags, "gateway", "--anthropic", upstream.url, "--openai", upstream.url, project=project)["url"])


def past_month(forge: Forge, projects: list[Path]) -> None:
    """Books a few sessions a day in each project, the first one most."""
    rng, today, records = random.Random(7), dt.datetime.now().astimezone(), list[Json]()
    for rank, project in enumerate(projects):
        records.append({"project": {"path": str(project)}})
        for day in (today - dt.timedelta(days=back) for back in range(1, 30)):
            for agent, model, weight in ("claude", OPUS, 9), ("claude", SONNET, 2.5), ("codex", SOL, 3.5):
                cost = weight * rng.uniform(0.2, 1.5) / (1 + rank) ** 1.4 * (0.12 if day.weekday() > 4 else 1)
                shares = {"masking": 0.04, "compaction": 0.14, "cache": 0.09, "keep_alive": -0.02}
                shares = {"compaction": 0.1} if model == OPUS else shares
                by = {lever: int(1e9 * cost * share * rng.uniform(0.4, 1.4)) for lever, share in shares.items()}
                label = {"day": day.date().isoformat(), "model": model, "agent": agent, "subscription": model == OPUS}
                entry = {
                    "at": day.isoformat(),
                    "label": label,
                    "calls": int(cost * 18) + 1,
                    "usage": {"input": int(cost * 8e4), "cache_read": int(cost * 1.6e6), "output": int(cost * 9e3)},
                    "cost_nano_usd": int(1e9 * cost),
                    "net_saved_nano_usd": sum(by.values()),
                    "net_saved_by": by,
                    "net_routing_saved_nano_usd": int(1e9 * cost * 0.01),
                }
                records.append({"entry": {"id": f"{len(records):013x}", "entry": entry}})
    write(forge.root / "month.json", {"format": "forge-export", "version": 2, "records": records})
    forge("import", forge.root / "month.json")


def working_day(forge: Forge, upstream: Upstream) -> None:
    """Three projects with a month behind them, two ceilings, a subscription, and three sessions under way."""
    shop, billing, docs = projects = [forge.root / name for name in ("storefront", "billing-api", "docs-site")]
    for project in projects:
        project.mkdir()
    mine = f"budget_ceiling: 80\nbudget_period: week\nbudget_counts: billed\n{ROUTING}"
    write(forge.home / "PREFERENCES.md", f"---\n{mine}\n---\n")
    forge.prefer("budget_ceiling: 14\nbudget_period: week\nbudget_counts: billed\nbudget_enforcement: warn", billing)
    past_month(forge, projects)

    writer = Agent(gateway(forge, upstream, docs), "writer", minutes_ago=16)
    writer.turn("Rewrite the guide to webhooks for the new signing keys", 7)
    refunds = Agent(gateway(forge, upstream, billing), "refunds", minutes_ago=45)
    refunds.turn("Find why refunds are counted twice", 7, size=3000)
    refunds.pause(6)
    refunds.turn("Look at the retries too", 2)
    refunds.pause(17)
    upstream.expire_cache()
    refunds.turn("Make the refund job idempotent", 22)
    refunds.compact()
    refunds.turn("Add a test for a retried webhook", 14)
    refunds.clock = time.time() - 100
    refunds.turn("Update the changelog", 3)

    now = int(time.time())
    windows = {"5h-utilization": 0.62, "5h-reset": now + 8400, "7d-utilization": 0.31, "7d-reset": now + 290_000}
    upstream.headers = {f"anthropic-ratelimit-unified-{name}": str(value) for name, value in windows.items()}
    checkout = Agent(gateway(forge, upstream, shop), "checkout", OPUS, minutes_ago=4, plan=True)
    checkout.turn("Move the checkout to the new payments client", 18)
    upstream.headers = {}
    forge("rate", "over", project=billing)
