"""Reminders that outlive the page. Only the URL in `main` is particular to the browser."""

import asyncio

from asyncjobs import Context, Job, Jobs

# Short, so that a job whose tab was closed is soon taken up again.
jobs = Jobs(lease="5s", base_retry_delay="1s")


class Remind(Job):
    text: str
    stall: bool = False


@jobs.handler
async def remind(job: Remind, ctx: Context):
    ctx.db.add("INSERT INTO delivered (text, attempt) VALUES ($1, $2)", job.text, ctx.attempt)
    if job.stall and ctx.attempt == 1:
        await asyncio.sleep(3600)


async def add(text, delay, stall):
    return await jobs.enqueue(Remind(text=text, stall=stall), delay=delay)


async def main(show):
    async with jobs.connect("browser://reminders"):
        async with jobs.transaction() as tx:
            await tx.execute("CREATE TABLE IF NOT EXISTS delivered (text TEXT, attempt INTEGER)")
        async with jobs.worker():
            while True:
                async with jobs.transaction() as tx:
                    records = await jobs.find(newest_first=True, limit=20)
                    delivered = await tx.fetch("SELECT text, attempt FROM delivered ORDER BY rowid DESC LIMIT 20")
                show(
                    [f"Job {record.id}: {record.state}" for record in records],
                    [f"{text} (attempt {attempt})" for text, attempt in delivered],
                )
                await asyncio.sleep(0.2)
