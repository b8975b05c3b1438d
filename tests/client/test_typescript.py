"""The manual's TypeScript, compiled against types generated from a real server, and run on it."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest
from serving import Server, need

TOOLS = Path(__file__).parent / "typescript" / "node_modules" / ".bin"
MANUAL = Path(__file__).parents[2] / "docs" / "client.md"
VISIT = """
import { bandit } from "./recipe";
import type { components } from "./regretless";
declare const process: { argv: string[] };

const settings: components["schemas"]["Change"] = {
  actions: { a: { price: 3 }, b: null }, reward_range: [0, 1], costs: { a: { sale: 1 } },
};
// @ts-expect-error: so the types are not all `any`
const misspelt: components["schemas"]["DecisionRequest"] = { contxt: {} };

const shop = bandit(process.argv[2]);
shop.decide({ context: { country: "DE" } }, "nothing", +process.argv[3]).then(async (choice) => {
  await shop.reward(choice.id, { value: 2 });
  console.log(JSON.stringify(choice));
});
"""


@pytest.mark.slow
def test_the_recipe_compiles_and_keeps_its_deadline(tmp_path, request):
    need(TOOLS.exists(), "What `npm install --prefix tests/client/typescript` brings")
    server = Server(str(tmp_path / "service.db"), tmp_path / "server.log")
    request.addfinalizer(server.kill)
    server.client.put("/bandits/shop", json={"actions": ["a", "b"]})

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    def visit(name, milliseconds):
        return run("node", "visit.js", f"{server.address}/bandits/{name}", str(milliseconds))

    (tmp_path / "openapi.json").write_bytes(server.client.get("/openapi.json").content)
    (tmp_path / "recipe.ts").write_text(re.search("```ts\n(.*?)```", MANUAL.read_text(), re.S)[1])
    (tmp_path / "visit.ts").write_text(VISIT)
    run(TOOLS / "openapi-typescript", "openapi.json", "-o", "regretless.d.ts").check_returncode()
    compiled = run(
        TOOLS / "tsc", "--strict", "--target", "es2022", "--module", "node16", "visit.ts"
    )
    assert compiled.returncode == 0, compiled.stdout

    choice = json.loads(visit("shop", 30_000).stdout)
    stored = server.client.get(f"/bandits/shop/decisions/{choice['id']}").json()
    assert (stored["action"], stored["reward"]) == (choice["action"], 2)
    assert (stored["context"], stored["state"]) == ({"country": "DE"}, "rewarded")
    assert "404" in visit("misspelt", 30_000).stderr
    server.process.send_signal(signal.SIGSTOP)
    assert json.loads(visit("shop", 200).stdout) == {"id": None, "action": "nothing"}
