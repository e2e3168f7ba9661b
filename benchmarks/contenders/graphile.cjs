// graphile-worker, taking the orders that agent.py describes. Its named queues are lanes.
const { createInterface } = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const { Logger, makeWorkerUtils, run } = require("graphile-worker");
const { Pool } = require("pg");

const SEED_BATCH = 5000;
const now = () => (performance.timeOrigin + performance.now()) / 1000;
const logger = new Logger(() => (level, message) => level === "error" && console.error(message));

async function connect(settings) {
  const pgPool = new Pool({ connectionString: settings.url, max: settings.slots + 2 });
  pgPool.on("error", console.error).on("connect", (client) => client.on("error", console.error));
  const options = { pgPool, logger, schema: settings.schema };
  const utils = await makeWorkerUtils(options);
  await utils.migrate();
  const runs = [];
  let runner;

  const record = (n, start = now()) => void runs.push([n, start, now()]);
  const handlers = {
    noop: ({ n }) => record(n),
    async insert({ n }) {
      await pgPool.query({ name: "insert", text: settings.insert, values: [n] });
      record(n);
    },
    async sleep({ n }) {
      const start = now();
      await sleep(settings.nap * 1000);
      record(n, start);
    },
  };
  const enqueue = (n, lane) => utils.addJob("work", { n }, { queueName: lane ?? undefined });
  const enqueueMany = (first, lanes) =>
    utils.addJobs(lanes.map((lane, i) => ({ identifier: "work", payload: { n: first + i }, queueName: lane ?? undefined })));

  return {
    async seed({ first, lanes }) {
      for (let offset = 0; offset < lanes.length; offset += SEED_BATCH) {
        await enqueueMany(first + offset, lanes.slice(offset, offset + SEED_BATCH));
      }
    },
    async trickle({ first, lanes, offsets }) {
      const origin = now();
      const sent = [];
      for (const [i, lane] of lanes.entries()) {
        await sleep(Math.max(0, origin + offsets[i] - now()) * 1000);
        sent.push(now());
        await enqueue(first + i, lane);
      }
      return sent;
    },
    async flood({ seconds, callers, batch }) {
      const start = now();
      let next = 0;
      const call = async () => {
        while (now() - start < seconds) {
          const n = next;
          next += batch;
          await (batch === 1 ? enqueue(n, null) : enqueueMany(n, Array(batch).fill(null)));
        }
      };
      await Promise.all(Array.from({ length: callers }, call));
      return [next, now() - start];
    },
    async start() {
      runner = await run({
        ...options,
        concurrency: settings.slots,
        noHandleSignals: true,
        taskList: { work: handlers[settings.handler] },
        parsedCronItems: [],
        preset: { worker: settings.worker },
      });
    },
    async stop() {
      await runner.stop();
      // It does not wait for its last completions.
      do await sleep(20);
      while (pgPool.idleCount < pgPool.totalCount);
    },
    runs: () => runs.splice(0),
  };
}

async function obey() {
  let orders;
  for await (const line of createInterface({ input: process.stdin })) {
    const message = JSON.parse(line);
    const reply = orders ? await orders[message[0]](message[1]) : void (orders = await connect(message));
    console.log(JSON.stringify(reply ?? null));
  }
  process.exit();
}

obey();
