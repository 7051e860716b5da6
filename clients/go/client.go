// Package dragoman is a thin client of Dragoman, the service that translates LLM requests,
// responses and streams between provider formats.
//
// [Client.TranslateRequest] returns an [Exchange], through which the provider's reply goes back.
package dragoman

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	pb "dragoman/gen/dragoman/v1"
)

// Options configure a [Client]. The zero value suits a server on the same host.
type Options struct {
	// TLS encrypts the connection, and may hold a client certificate. Nil means plain text.
	TLS *tls.Config
	// Token is sent as a bearer token, with or without TLS.
	Token string
	// Timeout bounds each call, with its retries. The default is 30 seconds.
	Timeout time.Duration
	// StreamTimeout bounds a whole stream, which lasts as long as the model writes. The default is an hour.
	StreamTimeout time.Duration
	// MaxMessageBytes bounds each answer. The default is 128 MiB.
	MaxMessageBytes int
}

// A Client is safe for concurrent use, and a process needs only one.
type Client struct {
	// Service has every RPC as it is, with the client's timeout and retries. Its unary calls
	// return an [*Error] where the service gave a reason.
	Service pb.TranslationServiceClient

	conn          *grpc.ClientConn
	streamTimeout time.Duration
}

// The service keeps no state, so every call is safe to repeat.
const serviceConfig = `{"methodConfig": [{
	"name": [{"service": "dragoman.v1.TranslationService"}],
	"retryPolicy": {
		"maxAttempts": 5,
		"initialBackoff": "0.1s",
		"maxBackoff": "1s",
		"backoffMultiplier": 2,
		"retryableStatusCodes": ["UNAVAILABLE"]
	}
}]}`

// gRPC's own pauses grow to two minutes, during which calls fail although the server is back.
var reconnection = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
	MinConnectTimeout: 20 * time.Second,
}

// New returns a client of the server at address, such as "127.0.0.1:50051". It connects on first use.
func New(address string, options Options) (*Client, error) {
	transport := insecure.NewCredentials()
	if options.TLS != nil {
		transport = credentials.NewTLS(options.TLS)
	}
	dialing := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithDefaultServiceConfig(serviceConfig),
		grpc.WithDisableServiceConfig(),
		grpc.WithConnectParams(reconnection),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(cmp.Or(options.MaxMessageBytes, 128<<20))),
		grpc.WithUnaryInterceptor(boundedAndExplained(cmp.Or(options.Timeout, 30*time.Second))),
	}
	if options.Token != "" {
		dialing = append(dialing, grpc.WithPerRPCCredentials(bearer(options.Token)))
	}
	conn, err := grpc.NewClient(address, dialing...)
	if err != nil {
		return nil, fmt.Errorf("dragoman: %w", err)
	}
	return &Client{
		Service:       pb.NewTranslationServiceClient(conn),
		conn:          conn,
		streamTimeout: cmp.Or(options.StreamTimeout, time.Hour),
	}, nil
}

// Close ends the connection, and any call that is under way.
func (c *Client) Close() error {
	return c.conn.Close()
}

func boundedAndExplained(timeout time.Duration) grpc.UnaryClientInterceptor {
	return func(
		ctx context.Context, method string, call, answer any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return explained(invoke(ctx, method, call, answer, conn, options...))
	}
}

type bearer string

func (token bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(token)}, nil
}

// A sidecar on the loopback interface may ask for a token without TLS.
func (bearer) RequireTransportSecurity() bool { return false }
