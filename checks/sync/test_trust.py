"""What leaves the machine, who may change what, and what the user is told when joining fails."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rig.forge import ForgeError, free_port, write
from rig.postgres import PASSWORD, USER, Postgres, wait_for
from rig.traffic import KEY
from team import GRANTS, TeamTest, call, learned, spend, sync, total


class Trust(TeamTest):
    def test_a_dump_holds_no_prompt_title_path_or_login(self):
        preferences = "dynamic_routing: {enabled: true, strategy: measured}"
        forge = self.machine(remote="https://secret-login:secret-token@github.com/acme/api", preferences=preferences)
        plan = "# T01: A secret title\n\n## Expected Output\n\n- `src/secret.rs`\n"
        write(forge.project / ".sf/milestones/M001/slices/S01/tasks/T01-PLAN.md", plan)
        forge.env["FORGE_SESSION"] = "secret-session"
        forge("sync", self.url)
        spend(forge, 1, unit="M001/S01/T01")
        forge("rate", "under")
        call(forge.gateway(self.provider().url), "A secret prompt.")
        forge("rate", "over")
        for folder in (forge.user_home, forge.project):
            run = forge("start", "execute-task", project=folder)["run"]
            forge("finish", run, "--ok", "--cost", "1", "--model", "local/home/secret/qwen.gguf", project=folder)
        sync(forge)
        dump = self.server.client("pg_dump", "--data-only", database=self.database)
        for sent in ("github.com/acme/api", "claude-sonnet-4-6", "qwen.gguf", '"files": ["#', '"turn"'):
            self.assertIn(sent, dump)
        for kept in ("secret", forge.root.name, KEY, PASSWORD):
            self.assertNotIn(kept, dump)

    def test_a_teammate_cannot_change_anothers_rows_or_ceiling(self):
        ann, bob = self.machine("ann"), self.teammate("bob")
        spend(ann, 1)
        ann("budget", "set", "5")
        ann("budget", "set", "7", "--user")
        sync(ann, bob)
        tables = ["entries", "totals", "counts", "limits", "lessons"]
        state = "".join(f"select t from forge.{table} t order by 1;" for table in tables)
        before = self.sql(state)
        for command in (("set", "500"), ("reset",)):
            with self.assertRaisesRegex(ForgeError, "ann set that ceiling"):
                bob("budget", *command)

        entry = json.loads(self.sql("select to_json(e) from forge.entries e"))
        lesson = json.loads(self.sql("select to_json(l) from forge.lessons l"))
        ask = {"version": 1, "machine": "bob", "holder": "x", "now": 0, "since": 0, "orders": []}
        entries = json.dumps([entry | {"at": 0, "revision": 99, "counted": 0, "parts": [0] * 22}])
        ask["lessons"] = [lesson | {"revision": -1, "body": None}]
        self.sql(f"select forge.exchange('{json.dumps(ask)}', '{entries}')", "bob")
        ask["orders"] = [{"scope": "person:ann", "set": {"amount": 0}}]
        with self.assertRaisesRegex(PermissionError, "ann set that ceiling"):
            self.sql(f"select forge.exchange('{json.dumps(ask)}', '{entries}')", "bob")
        with self.assertRaisesRegex(PermissionError, "permission denied"):
            self.sql("delete from forge.entries", "bob")
        self.sql("grant select, insert, update, delete on all tables in schema forge to bob", "ann")
        self.sql("".join(f"delete from forge.{table};" for table in tables), "bob")
        self.sql("update forge.limits set amount = 0; update forge.entries set person = 'bob'", "bob")
        self.assertEqual(self.sql(state), before)

    def test_the_schemas_owner_can_change_a_teammates_ceiling_on_a_project(self):
        ann, bob = self.machine("ann"), self.teammate("bob")
        bob("budget", "set", "5")
        ann("budget", "set", "6")
        self.assertEqual(self.sql("select ceiling_usd::int, set_by from forge.ceilings"), "6|ann")

    def test_a_reader_sees_the_views_and_cannot_join(self):
        forge = self.machine("laptop")
        spend(forge, 1.5)
        sync(forge)
        views = "forge.spend, forge.ceilings, forge.outcomes, forge.machines"
        self.sql(f"GRANT USAGE ON SCHEMA forge TO bob; GRANT SELECT ON {views} TO bob;", "ann")
        spent = self.sql("select person, machine, project, branch, calls, billed_usd::real from forge.spend", "bob")
        self.assertEqual(spent, "ann|laptop|github.com/acme/api|main|1|1.5")
        self.assertEqual(self.sql("select pattern, success from forge.outcomes", "bob"), "execute-task|t")
        with self.assertRaisesRegex(ForgeError, "GRANT EXECUTE"):
            self.machine("bob", url=self.server.url(self.database, "bob"))

    def test_each_failure_to_join_is_explained_and_loses_nothing(self):
        forge = self.machine("laptop")
        spend(forge, 1)
        for url, message in [
            (f"mysql://ann:{PASSWORD}@127.0.0.1/x", "not a PostgreSQL URL"),
            (f"{self.url}?sslmode=sure", "sslmode is one of"),
            (self.server.url(self.database, port=free_port()), "cannot reach"),
            (self.url.replace(PASSWORD, f"{PASSWORD}x"), "password authentication failed"),
            (self.url.replace(f":{PASSWORD}", ""), "PGPASSWORD"),
            (f"{self.url}x", "create the database"),
            (f"{self.url}?sslmode=verify-full&sslrootcert=none.pem", "cannot read .*none.pem"),
            (f"{self.url}?sslmode=require", "does not support TLS"),
            (self.server.url(self.database, "bob"), "GRANT USAGE"),
            (self.server.url(self.server.database(), "bob"), "needs CREATE"),
        ]:
            with self.subTest(url), self.assertRaisesRegex(ForgeError, message) as caught:
                forge("sync", url)
            self.assertNotIn(PASSWORD, str(caught.exception).removeprefix(f"forgectl sync {url}"))
        self.sql("update forge.version set version = 99")
        spend(forge, 2)
        with self.assertRaisesRegex(ForgeError, "newer Forge"):
            forge("sync")
        self.assertEqual(total(forge), 3)
        self.sql("update forge.version set version = 1")
        self.assertNotIn(PASSWORD, json.dumps(forge("sync")))
        self.assertEqual(self.sql("select sum(cost_usd)::int from forge.spend"), "3")

        def holders():
            files = (file for file in forge.home.rglob("*") if file.is_file())
            return [
                (file.name, file.stat().st_mode & 0o777) for file in files if PASSWORD.encode() in file.read_bytes()
            ]

        self.assertEqual(holders(), [("sync.json", 0o600)])
        forge("sync", "--leave")
        self.assertEqual(holders(), [])

    def test_passwords_and_sockets_are_as_libpq_takes_them(self):
        by_variable, by_file, by_socket = self.machine(), self.machine(), self.machine()
        by_variable("status")
        by_variable.env["PGPASSWORD"] = PASSWORD
        write(by_file.user_home / ".pgpass", f"127.0.0.1:*:*:ann:{PASSWORD}\n")
        (by_file.user_home / ".pgpass").chmod(0o600)
        bare = self.url.replace(f":{PASSWORD}", "")
        socket = f"postgresql:///{self.database}?host={self.server.root}&port={self.server.port}&user=ann"
        with ThreadPoolExecutor(3) as pool:
            states = pool.map(
                lambda forge, url: forge("sync", url), [by_variable, by_file, by_socket], [bare, bare, socket]
            )
            self.assertEqual([state["person"] for state in states], ["ann"] * 3)

    def test_a_row_that_cannot_be_read_is_reported_and_skipped(self):
        there = self.machine("there")
        spend(there, 1, "--tag", "good")
        sync(there)
        self.sql("""update forge.lessons set body = '{"tier": 7}' where pattern = 'execute-task'""")
        self.sql("insert into forge.totals values (current_date, 'ann', 'x', 'x', '', '', '', '', '{1}', 2)")
        here = self.machine("here")
        self.assertRegex("\n".join(sorted(here("sync")["warnings"])), "forge.lessons cannot be read.*\n.*forge.totals")
        self.assertEqual([one["pattern"] for one in learned(here)["windows"]], ["execute-task:good"])
        self.assertEqual(total(here, "--all"), 1)

    def test_a_pooler_may_give_each_statement_to_another_server(self):
        port, root = free_port(), self.server.root
        write(root / "users", f'"ann" "{PASSWORD}"\n"bob" "{PASSWORD}"\n')
        settings = (
            "listen_addr=127.0.0.1 unix_socket_dir= auth_type=scram-sha-256 auth_file=users pool_mode=transaction"
        )
        settings += f" listen_port={port} default_pool_size=2 server_round_robin=1 server_lifetime=0"
        target = f"[databases]\n*=host=127.0.0.1 port={self.server.port}"
        write(root / "pooler.ini", "\n".join([target, "[pgbouncer]", *settings.split()]))
        pooler = self.enterContext(subprocess.Popen(["pgbouncer", "--quiet", "pooler.ini"], cwd=root, user=USER))
        self.addCleanup(pooler.terminate)
        wait_for(lambda: f":{port:04X} " in Path("/proc/net/tcp").read_text())
        machines = [self.machine(f"m{n}", url=self.server.url(self.database, port=port)) for n in range(3)]
        self.sql(GRANTS, "ann")
        machines.append(self.machine("bobs", url=self.server.url(self.database, "bob", port)))
        for forge in machines:
            spend(forge, 1)
        sync(*machines)
        self.assertEqual([(total(forge), total(forge, "--team")) for forge in machines], [(3, 4)] * 3 + [(1, 4)])

    def test_a_distant_host_needs_a_certificate_that_verifies(self):
        forge = self.machine()

        def certificate(name, *more):
            command = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem"
            subprocess.run([*command.split(), *more], cwd=forge.project, check=True, capture_output=True)

        leaf = ["-addext", "subjectAltName=DNS:db.test", "-addext", "basicConstraints=CA:FALSE"]
        certificate("authority")
        certificate("stranger")
        certificate("server", "-CA", "authority.pem", "-CAkey", "authority.key", *leaf)
        server = Postgres("fsync=off", "ssl=on", "ssl_cert_file=../server.pem", "ssl_key_file=../server.key")
        for name in ("server.pem", "server.key"):
            server.own(shutil.copy(forge.project / name, server.root))
        database = self.enterContext(server).database()

        def url(host, query=""):
            """`hostaddr` keeps it on loopback, whatever the host's name."""
            return f"{server.url(database).replace('127.0.0.1', host)}?hostaddr=127.0.0.1&{query}"

        for refused in [
            url("db.test"),
            url("db.test", "sslrootcert=stranger.pem"),
            url("x.test", "sslrootcert=authority.pem"),
        ]:
            with self.subTest(refused), self.assertRaisesRegex(ForgeError, "certificate.*sslrootcert"):
                forge("sync", refused)
        with self.assertRaisesRegex(ForgeError, "does not support TLS"):
            forge("sync", f"{self.url.replace('127.0.0.1', 'db.test')}?hostaddr=127.0.0.1")
        for taken in [
            url("db.test", "sslrootcert=authority.pem&channel_binding=require"),
            url("db.test", "sslrootcert=server.pem"),
            url("x.test", "sslrootcert=authority.pem&sslmode=verify-ca"),
            url("x.test", "sslmode=require"),
        ]:
            with self.subTest(taken):
                self.assertTrue(forge("sync", taken)["joined"])
