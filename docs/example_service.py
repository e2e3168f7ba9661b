"""A small shop on FastAPI, with its worker in the same process. docs/deployment.md shows how to run it."""

import asyncio
import secrets
from base64 import b64encode
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Annotated, Any
from uuid import uuid4

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from pydantic import BaseModel, Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from asyncjobs import CancelJob, Context, Job, Jobs, Principal, acting_as, current_principal
from asyncjobs.dashboard import dashboard

ORDERS = """
CREATE TABLE IF NOT EXISTS orders (
    id text PRIMARY KEY,
    tenant text NOT NULL,
    customer text NOT NULL,
    reference text NOT NULL,
    cents integer NOT NULL,
    receipt text,
    UNIQUE (tenant, reference)
)
"""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SHOP_")

    admin_password: str = Field(min_length=8)
    api_keys: dict[str, str]  # each key's tenant


settings = Settings()  # type: ignore[call-arg]
jobs = Jobs()


class ChargeOrder(Job):
    order_id: str


async def charge(cents: int, idempotency_key: str) -> str:
    """Stands in for a payment provider's API, and returns its receipt."""
    await asyncio.sleep(0.2)
    return f"receipt-{idempotency_key}"


@jobs.handler
async def charge_order(job: ChargeOrder, ctx: Context) -> None:
    cents = await ctx.db.fetchval("SELECT cents FROM orders WHERE id = $1", job.order_id)
    if cents is None:
        raise CancelJob("the order is gone")
    # The call may repeat after a crash, so it carries a key. The update commits once, with the job's completion.
    receipt = await charge(cents, idempotency_key=str(ctx.id))
    ctx.db.add("UPDATE orders SET receipt = $1 WHERE id = $2", receipt, job.order_id, expect=1)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
    async with jobs.connect():
        async with jobs.transaction() as tx:
            await tx.execute(ORDERS)  # a real service has migrations for this
        # On SIGTERM uvicorn finishes its requests and leaves this block, which lets running jobs finish.
        async with jobs.worker(shutdown_grace=20) as worker:
            yield {"worker": worker}


app = FastAPI(lifespan=lifespan)


@app.middleware("http")
async def act_for_the_tenant(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    """Jobs that a request enqueues run for its tenant, and it can read no other tenant's."""
    tenant = settings.api_keys.get(request.headers.get("x-api-key", ""))
    with acting_as(None if tenant is None else Principal(tenant=tenant)):
        return await call_next(request)


async def require_tenant() -> str:
    principal = current_principal()
    if principal is None or principal.tenant is None:
        raise HTTPException(401, "send your key as X-API-Key")
    return principal.tenant


Tenant = Annotated[str, Depends(require_tenant)]
Name = Annotated[str, Field(pattern=r"^[\w.@-]{1,100}$")]


class Order(BaseModel):
    customer: Name
    reference: Name
    cents: int = Field(gt=0, lt=2**31)


@app.post("/orders", status_code=202)
async def place_order(order: Order, tenant: Tenant) -> dict[str, Any]:
    order_id = str(uuid4())
    # The order and its job commit together, or neither does. The lane charges each customer's orders in turn.
    async with jobs.transaction() as tx:
        job_id = await jobs.enqueue(ChargeOrder(order_id=order_id), lane=f"{tenant}:{order.customer}")
        insert = "INSERT INTO orders VALUES ($1, $2, $3, $4, $5, NULL) ON CONFLICT DO NOTHING"
        if not await tx.execute(insert, order_id, tenant, order.customer, order.reference, order.cents):
            raise HTTPException(409, "there is already an order with this reference")
    return {"order_id": order_id, "job_id": job_id}


@app.get("/jobs/{job_id}", dependencies=[Depends(require_tenant)])
async def show_job(job_id: int) -> dict[str, Any]:
    record = await jobs.get(job_id)
    if record is None:
        raise HTTPException(404)
    return {"state": record.state, "attempts": record.attempts}


@app.get("/health")
async def health(request: Request) -> Response:
    return Response(status_code=200 if request.state.worker.healthy else 503)


async def is_admin(request: Request) -> bool:
    expected = b"Basic " + b64encode(f"admin:{settings.admin_password}".encode())
    if not secrets.compare_digest(request.headers.get("authorization", "").encode(), expected):
        raise HTTPException(401, headers={"WWW-Authenticate": 'Basic realm="jobs"'})  # the browser asks for it
    return True


app.mount("/admin/jobs", dashboard(jobs, authorize=is_admin))
