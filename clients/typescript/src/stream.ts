import { PassThrough } from "node:stream";
import { explained } from "./errors.js";
import { retried, type Service } from "./service.js";
import type { TranslateStreamResponse } from "./v1.js";

export type Body = string | Uint8Array;

export function bytesOf(body: Body): Uint8Array {
  return typeof body === "string" ? Buffer.from(body) : body;
}

/** One TranslateStream call, in which every message gets exactly one answer. */
class Conversation {
  readonly #messages = new PassThrough({ objectMode: true });
  readonly #left = new AbortController();
  readonly #answers: AsyncIterator<TranslateStreamResponse>;

  constructor(service: Service, timeoutMs: number, signal: AbortSignal | undefined) {
    const signals = signal ? [signal, this.#left.signal] : [this.#left.signal];
    const answers = service.translateStream(this.#messages, { timeoutMs, signal: AbortSignal.any(signals) });
    this.#answers = answers[Symbol.asyncIterator]();
  }

  open(context: Uint8Array): Promise<TranslateStreamResponse> {
    this.#messages.write({ context });
    return this.#answer();
  }

  feed(chunk: Body): Promise<TranslateStreamResponse> {
    this.#messages.write({ input: { case: "chunk", value: bytesOf(chunk) } });
    return this.#answer();
  }

  async finish(): Promise<TranslateStreamResponse> {
    this.#messages.end();
    const last = await this.#answer();
    // Leaving before the status arrives would count as a cancelled call at the server.
    await this.#answers.next();
    return last;
  }

  async leave(): Promise<void> {
    this.#left.abort();
    this.#messages.end();
    // Connect frees the call's timer only when it is read to its end, which is now the cancellation.
    await this.#answers.next().catch(() => {});
  }

  async #answer(): Promise<TranslateStreamResponse> {
    const { done, value } = await this.#answers.next();
    if (done) {
      throw new Error("the service ended the stream without an answer");
    }
    return value;
  }
}

export async function* pipe(
  service: Service,
  context: Uint8Array,
  body: AsyncIterable<Body> | Iterable<Body>,
  timeoutMs: number,
  signal: AbortSignal | undefined,
): AsyncGenerator<TranslateStreamResponse, void> {
  // Nothing of the body has been read yet, so the opening can be repeated.
  const [conversation, first] = await retried(timeoutMs, async (leftMs) => {
    const opening = new Conversation(service, leftMs, signal);
    try {
      return [opening, await opening.open(context)] as const;
    } catch (error) {
      await opening.leave();
      throw error;
    }
  });

  const readErrors: unknown[] = [];
  async function* readable(): AsyncGenerator<Body> {
    try {
      yield* body;
    } catch (error) {
      readErrors.push(error);
    }
  }

  try {
    yield first;
    for await (const chunk of readable()) {
      yield await conversation.feed(chunk);
    }
    yield await conversation.finish();
  } catch (error) {
    throw explained(error);
  } finally {
    await conversation.leave();
  }
  if (readErrors.length > 0) {
    throw readErrors[0];
  }
}
