import assert from "node:assert/strict";
import { once } from "node:events";
import { type AddressInfo, createConnection, createServer } from "node:net";
import { after, test } from "node:test";
import { ConnectError, Code as Status } from "@connectrpc/connect";
import { Client, type ClientOptions, DragomanError } from "dragoman-client";
import { Code, Format, Guarantee, type TranslateStreamResponse, Verdict } from "dragoman-client/v1";

const ROUTE = { source: Format.ANTHROPIC_MESSAGES, target: Format.OPENAI_CHAT, model: "gpt-5.1" };

/** One of the addresses and bodies that tests/clients/conftest.py prepares. */
function setup(name: string): string {
  assert(process.env.DRAGOMAN_TEST_SETUP, "needs live servers: run `uv run pytest -m clients`");
  return JSON.parse(process.env.DRAGOMAN_TEST_SETUP)[name];
}

const clients: Client[] = [];
after(() => {
  for (const client of clients) {
    client.close();
  }
});

function connect(server = "plain", options: ClientOptions = {}): Client {
  const client = new Client(setup(server), { timeoutMs: 600_000, ...options });
  clients.push(client);
  return client;
}

function begin(name: string, client = connect()) {
  return client.translateRequest(setup(name), ROUTE);
}

async function collect(stream: AsyncIterable<TranslateStreamResponse>, into: TranslateStreamResponse[] = []) {
  for await (const answer of stream) {
    into.push(answer);
  }
  return into;
}

function textOf(answers: TranslateStreamResponse[]): string {
  return Buffer.concat(
    answers.flatMap(({ output }) => (output.case === "chunk" ? [output.value] : [])),
  ).toString();
}

function assertRestored(text: string): void {
  assert(text.includes(JSON.stringify(setup("restored"))), text);
}

async function assertWholeStream(client: Client): Promise<void> {
  const exchange = await begin("streamRequest", client);
  assertRestored(textOf(await collect(exchange.translateStream([setup("stream")]))));
}

function hasStatus(status: Status) {
  return (error: unknown) => error instanceof ConnectError && error.code === status;
}

test("a reply is restored by its exchange", async () => {
  const exchange = await begin("request");
  assert.equal(exchange.request.http?.path, "/v1/chat/completions");
  assertRestored((await exchange.translateReply(setup("reply"))).payload);
});

test("a provider's error is translated", async () => {
  const exchange = await begin("request");
  const reply = await exchange.translateReply(Uint8Array.of(0xff), { http: { status: 429 } });
  assert.equal(reply.http?.status, 429);
  assert.equal(JSON.parse(reply.payload).error.type, "rate_limit_error");
});

test("a rejection is a typed error with a body to send on", async () => {
  const strict = { ...ROUTE, profile: "prompt-only", policy: { minimumGuarantee: Guarantee.PROVIDER } };
  await assert.rejects(connect().translateRequest(setup("request"), strict), (error) => {
    assert(error instanceof DragomanError);
    assert.deepEqual([error.code, error.http?.status], [Code.POLICY_REJECTED, 400]);
    assert(error.diagnostics.some(({ code }) => code === Code.ENFORCEMENT_LOST));
    assert.equal(JSON.parse(error.payload).error.type, "invalid_request_error");
    return hasStatus(Status.FailedPrecondition)(error.cause);
  });
});

test("a stream may be cut anywhere", async () => {
  const bytes = [...Buffer.from(setup("stream"))].map((byte) => Uint8Array.of(byte));
  const answers = await collect((await begin("streamRequest")).translateStream(bytes));
  assert.match(answers[0]?.http?.headers["content-type"] ?? "", /^text\/event-stream/);
  assertRestored(textOf(answers));
  assert.equal(answers.at(-1)?.checks[0]?.result?.verdict, Verdict.VALID);
});

test("a body is read only as answers are taken", async () => {
  const body = ["one", "two", "three"].values();
  const answers = (await begin("streamRequest")).translateStream(body);
  await answers.next();
  await answers.next();
  await answers.return();
  assert.deepEqual([...body], ["two", "three"]);
});

test("a broken body still ends in the client's format", async () => {
  function* body() {
    yield setup("stream").slice(0, 400);
    throw new Error("reset");
  }
  const answers: TranslateStreamResponse[] = [];
  await assert.rejects(collect((await begin("streamRequest")).translateStream(body()), answers), /reset/);
  assert.equal(answers.at(-1)?.failed, true);
  assert.match(textOf(answers), /event: error/);
});

test("a stream with a damaged context is a typed error", async () => {
  const exchange = await begin("streamRequest");
  exchange.request.context = Buffer.from("damaged");
  await assert.rejects(exchange.translateStream([]).next(), {
    name: "DragomanError",
    code: Code.BAD_CONTEXT,
  });
});

test("a signal cancels a stream", async () => {
  const caller = new AbortController();
  const answers = (await begin("streamRequest")).translateStream([setup("stream")], {
    signal: caller.signal,
  });
  await answers.next();
  caller.abort();
  await assert.rejects(collect(answers), hasStatus(Status.Canceled));
});

for (const [request, invalid, valid] of [
  ["request", "invalidReply", "reply"],
  ["streamRequest", "invalidStream", "stream"],
] as const) {
  test(`retries go on until the ${valid} is valid`, async () => {
    const second = await (await begin(request)).retry(setup(invalid));
    const third = await second?.retry(setup(invalid));
    assert(third);
    assert.equal(JSON.parse(third.request.payload).messages.length, 5);
    assert.equal(await third.retry(setup(valid)), undefined);
  });
}

test("a batch too large for one message keeps its order", async () => {
  const large = JSON.stringify("x".repeat(2 ** 20));
  const texts = Array.from({ length: 1205 }, (_, number) => (number < 1200 ? `${number}` : large));
  const results = await connect("relay").batchValidate({
    requests: texts.map((text) => ({ subject: { case: "output", value: { text } } })),
    contract: { case: "schema", value: '{"multipleOf": 2}' },
  });
  assert.equal(results.length, texts.length);
  assert(results.every(({ payload }, at) => payload === texts[at]));
  assert.deepEqual([results[1198]?.verdict, results[1199]?.verdict], [Verdict.VALID, Verdict.INVALID]);
});

test("an unavailable server is tried again", () =>
  assertWholeStream(connect("relay", { token: "flaky-typescript" })));

test("a lost connection is tried again", async (t) => {
  const { hostname, port } = new URL(`http://${setup("plain")}`);
  let connections = 0;
  const proxy = createServer((socket) => {
    socket.on("error", () => {});
    if (++connections === 1) {
      socket.once("data", () => socket.destroy());
    } else {
      socket.pipe(createConnection(Number(port), hostname).on("error", () => {})).pipe(socket);
    }
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const client = new Client(`127.0.0.1:${(proxy.address() as AddressInfo).port}`, { timeoutMs: 600_000 });
  t.after(() => {
    client.close();
    proxy.close();
  });
  await assertWholeStream(client);
  assert.equal(connections, 2);
});

test("closing the client ends a call without a retry", async () => {
  const client = connect("relay", { token: "stall" });
  const stalled = begin("request", client);
  // By the time another client has had an answer, the stalled call is under way.
  await begin("request", connect("relay"));
  client.close();
  await assert.rejects(stalled, hasStatus(Status.Canceled));
});

test("other failures stay ConnectErrors", async () => {
  for (const [status, options] of [
    [Status.Unavailable, { token: "down" }],
    [Status.DeadlineExceeded, { token: "stall", timeoutMs: 50 }],
    [Status.ResourceExhausted, { maxMessageBytes: 10 }],
  ] as const) {
    await assert.rejects(begin("request", connect("relay", options)), hasStatus(status));
  }
});

test("a stream has a deadline of its own", async () => {
  function* endless() {
    for (;;) {
      yield ": endless\n\n";
    }
  }
  const exchange = await begin("streamRequest", connect("plain", { streamTimeoutMs: 50 }));
  await assert.rejects(collect(exchange.translateStream(endless())), hasStatus(Status.DeadlineExceeded));
});

test("mutual TLS and the token", async () => {
  const tls = { ca: setup("ca"), cert: setup("cert"), key: setup("key") };
  await assertWholeStream(connect("secure", { tls, token: setup("token") }));
  await assert.rejects(
    connect("secure", { tls, token: "wrong" }).service.listProfiles({}),
    (error) => error instanceof DragomanError && hasStatus(Status.Unauthenticated)(error.cause),
  );
});
