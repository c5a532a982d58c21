"""A small FastAPI app. It writes its OpenAPI document, and prints its URL."""

import json
import socket
from pathlib import Path
from typing import Annotated, Literal

import uvicorn
from fastapi import FastAPI, Header, HTTPException, Query
from pydantic import BaseModel, Field

app = FastAPI()
Tenant = Annotated[str, Header()]


class Order(BaseModel):
    id: int
    status: Literal["paid", "refunded"] = "paid"
    note: str | None = None


class Refund(BaseModel):
    amount: float = Field(gt=0)
    note: str | None = None


ORDERS = {"1": [Order(id=1), Order(id=2)], "2": [Order(id=3)]}


@app.get("/orders")
def list_orders(
    x_tenant: Tenant, ids: Annotated[list[int] | None, Query()] = None
) -> list[Order]:
    return [order for order in ORDERS[x_tenant] if not ids or order.id in ids]


@app.post("/orders/{order_id}/refund")
def refund_order(x_tenant: Tenant, order_id: int, refund: Refund) -> Order:
    for order in list_orders(x_tenant, [order_id]):
        order.status, order.note = "refunded", refund.note
        return order
    raise HTTPException(404, "No such order.")


listener = socket.create_server(("127.0.0.1", 0))
Path("openapi.json").write_text(json.dumps(app.openapi()))
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
