"""Proposes a write through the official MCP SDK, answers its dialog, and prints what came of it.

Usage: mcp_confirm.py MODE ACTION TOOL ARGUMENTS COMMAND [ARGUMENT...]
       mcp_confirm.py MODE ACTION TOOL ARGUMENTS URL KEY
"""

import asyncio
import json
import sys

from mcp import types
from mcp_client import connect


async def main(mode: str, action: str, tool: str, arguments: str, *server: str) -> None:
    asked = []

    async def answer(
        context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult:
        asked.append(params.message)
        return types.ElicitResult.model_validate({"action": action, "content": {}})

    async with connect(mode, *server, on_question=answer) as client:
        result = await client.call_tool(tool, json.loads(arguments))
    outcome = {"error": result.is_error, "content": result.structured_content}
    print(json.dumps({"asked": asked, **outcome}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
