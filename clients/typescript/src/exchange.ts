import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Service } from "./service.js";
import { type Body, bytesOf, pipe } from "./stream.js";
import {
  type HttpSchema,
  Kind,
  type TranslateRequest,
  type TranslateResponse,
  type TranslateStreamResponse,
} from "./v1.js";

export interface Cancellable {
  signal?: AbortSignal;
}

/** A translated request, kept with the context that its reply needs. */
export class Exchange {
  /** What to send to the provider: `payload`, to `http.path`, with `http.headers`. */
  readonly request: TranslateResponse;
  readonly #call: TranslateRequest;
  readonly #service: Service;
  readonly #streamTimeoutMs: number;

  constructor(call: TranslateRequest, request: TranslateResponse, service: Service, streamTimeoutMs: number) {
    this.request = request;
    this.#call = call;
    this.#service = service;
    this.#streamTimeoutMs = streamTimeoutMs;
  }

  /**
   * Translates the provider's whole body for the client. With an `http.status` of 400 or more, the body
   * is taken as an error, and so is the answer's payload.
   */
  translateReply(
    body: Body,
    { http, signal }: { http?: MessageInitShape<typeof HttpSchema> } & Cancellable = {},
  ): Promise<TranslateResponse> {
    const input = { case: "rawPayload", value: bytesOf(body) } as const;
    const { context } = this.request;
    return this.#service.translate({ kind: Kind.RESPONSE, input, context, http }, { signal });
  }

  /**
   * Pipes the provider's streamed body through the service. Write each answer's `output.value`, if any,
   * to the client. The first answer comes before the body is read and has the status and headers; the
   * last has the checks and the usage.
   *
   * If reading the body fails, the stream is still closed in the client's format, and the error is thrown
   * after the last answer. The body is read only as fast as the answers are taken.
   */
  translateStream(
    body: AsyncIterable<Body> | Iterable<Body>,
    { signal }: Cancellable = {},
  ): AsyncGenerator<TranslateStreamResponse, void> {
    return pipe(this.#service, this.request.context, body, this.#streamTimeoutMs, signal);
  }

  /**
   * Takes the provider's whole body, streamed or not, and gives the exchange that asks the model to mend
   * it. There is none if every check passed, or if a second try cannot help.
   */
  async retry(body: Body, { signal }: Cancellable = {}): Promise<Exchange | undefined> {
    const reply = this.request.stream
      ? ({ case: "stream", value: bytesOf(body) } as const)
      : ({ case: "payload", value: new TextDecoder().decode(bytesOf(body)) } as const);
    const { next, request } = await this.#service.retry({ request: this.#call, reply }, { signal });
    return next && request && new Exchange(request, next, this.#service, this.#streamTimeoutMs);
  }
}
