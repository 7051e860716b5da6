import type { SecureClientSessionOptions } from "node:http2";
import { create, type MessageInitShape } from "@bufbuild/protobuf";
import type { Interceptor } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { parts } from "./batch.js";
import { type Cancellable, Exchange } from "./exchange.js";
import { createService, lostAsUnavailable, type Service } from "./service.js";
import { type Body, bytesOf } from "./stream.js";
import {
  type BatchValidateRequestSchema,
  type Format,
  type HttpSchema,
  type PolicySchema,
  TranslateRequestSchema,
  type ValidateResponse,
} from "./v1.js";

/** The defaults suit a server on the same host. */
export interface ClientOptions {
  /** Encrypts the connection: `{}` trusts Node's roots, and `ca`, `cert` and `key` give your own. */
  tls?: SecureClientSessionOptions;
  /** Sent as a bearer token, with or without TLS. */
  token?: string;
  /** Bounds each call, with its retries. The default is 30 seconds. */
  timeoutMs?: number;
  /** Bounds a whole stream, which lasts as long as the model writes. The default is an hour. */
  streamTimeoutMs?: number;
  /** Bounds each answer. The default is 128 MiB. */
  maxMessageBytes?: number;
}

export interface RequestOptions extends Cancellable {
  /** The client's format. */
  source: Format;
  /** The provider's format. */
  target: Format;
  /** Replaces the payload's own model. */
  model?: string;
  /** Names the provider's rules. By default they follow from `target` and the model. */
  profile?: string;
  policy?: MessageInitShape<typeof PolicySchema>;
  /** The path and headers with which the payload arrived. Leave credentials out. */
  http?: MessageInitShape<typeof HttpSchema>;
}

/** A client of the server at one address, such as "127.0.0.1:50051". A process needs only one. */
export class Client {
  /** Every RPC as it is. Its unary calls have the client's timeout and retries, and throw DragomanError. */
  readonly service: Service;
  readonly #sessions: Http2SessionManager;
  readonly #streamTimeoutMs: number;
  #closed = false;

  constructor(address: string, options: ClientOptions = {}) {
    const baseUrl = `${options.tls ? "https" : "http"}://${address}`;
    this.#sessions = new Http2SessionManager(baseUrl, undefined, options.tls);
    this.#streamTimeoutMs = options.streamTimeoutMs ?? 3_600_000;
    const transport = createGrpcTransport({
      baseUrl,
      sessionManager: this.#sessions,
      readMaxBytes: options.maxMessageBytes ?? 128 * 2 ** 20,
      interceptors: [bearer(options.token), lostAsUnavailable(() => this.#closed)],
    });
    this.service = createService(transport, options.timeoutMs ?? 30_000);
  }

  /** Translates a request for its provider. The reply goes back through the exchange. */
  async translateRequest(payload: Body, { signal, ...options }: RequestOptions): Promise<Exchange> {
    const input = { case: "rawPayload", value: bytesOf(payload) } as const;
    const call = create(TranslateRequestSchema, { ...options, input });
    const request = await this.service.translate(call, { signal });
    return new Exchange(call, request, this.service, this.#streamTimeoutMs);
  }

  /** Checks a batch of any size, in as many calls as it takes. Results keep their order. */
  async batchValidate(
    { requests = [], contract, omitPayloads }: MessageInitShape<typeof BatchValidateRequestSchema>,
    { signal }: Cancellable = {},
  ): Promise<ValidateResponse[]> {
    const results: ValidateResponse[] = [];
    for (const part of parts(requests)) {
      const answer = await this.service.batchValidate({ requests: part, contract, omitPayloads }, { signal });
      results.push(...answer.results);
    }
    return results;
  }

  /** Ends the connection, and any call that is under way. */
  close(): void {
    this.#closed = true;
    this.#sessions.abort();
  }
}

function bearer(token: string | undefined): Interceptor {
  return (next) => (request) => {
    if (token) {
      request.header.set("authorization", `Bearer ${token}`);
    }
    return next(request);
  };
}
