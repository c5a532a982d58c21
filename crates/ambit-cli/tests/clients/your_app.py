"""An app with one user, around the manual's `assistant.py`. It prints its URL."""

import importlib
import os
import socket
from dataclasses import dataclass
from typing import Annotated

import uvicorn
from fastapi import Cookie, FastAPI, HTTPException


@dataclass
class User:
    id: int
    account_id: int
    account_name: str
    roles: list[str]


def current_user(session: Annotated[str, Cookie()] = "") -> User:
    if session != "valid":
        raise HTTPException(401)
    return User(
        id=4711, account_id=1, account_name="Sample Bakery", roles=["writer", "beta"]
    )


def slack_url_of(tenant: str) -> str:
    return f"{os.environ['SLACK_URL']}/{tenant}"


if __name__ == "__main__":
    app = FastAPI()
    app.include_router(importlib.import_module("assistant").router)
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
