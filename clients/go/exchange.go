package dragoman

import (
	"context"
	"strings"

	pb "dragoman/gen/dragoman/v1"
)

// Request is a client's request, and where it is to go.
type Request struct {
	Payload []byte
	// Source is the client's format, and Target the provider's.
	Source, Target pb.Format
	// Model replaces the payload's own, if set.
	Model string
	// Profile names the provider's rules. By default they follow from Target and the model.
	Profile string
	Policy  *pb.Policy
	// HTTP is the path and the headers with which the payload arrived. Leave credentials out.
	HTTP *pb.Http
}

// An Exchange is a translated request, kept with the context that its reply needs.
type Exchange struct {
	// Request is what to send to the provider: Payload, to Http.Path, with Http.Headers.
	Request *pb.TranslateResponse

	client *Client
	call   *pb.TranslateRequest
}

// TranslateRequest translates a request for its provider.
func (c *Client) TranslateRequest(ctx context.Context, request Request) (*Exchange, error) {
	call := &pb.TranslateRequest{
		Source:  request.Source,
		Target:  request.Target,
		Input:   &pb.TranslateRequest_RawPayload{RawPayload: request.Payload},
		Model:   request.Model,
		Profile: request.Profile,
		Policy:  request.Policy,
		Http:    request.HTTP,
	}
	translated, err := c.Service.Translate(ctx, call)
	if err != nil {
		return nil, err
	}
	return &Exchange{Request: translated, client: c, call: call}, nil
}

// TranslateReply translates the provider's whole body for the client. If arrived, which may be nil,
// has a status of 400 or more, the body is taken as an error and so is the answer's payload.
func (e *Exchange) TranslateReply(ctx context.Context, body []byte, arrived *pb.Http) (*pb.TranslateResponse, error) {
	return e.client.Service.Translate(ctx, &pb.TranslateRequest{
		Kind:    pb.Kind_KIND_RESPONSE,
		Input:   &pb.TranslateRequest_RawPayload{RawPayload: body},
		Context: e.Request.Context,
		Http:    arrived,
	})
}

// Retry takes the provider's whole body, streamed or not, and returns the exchange that asks the
// model to mend it. That is nil if every check passed, or if a second try cannot help.
func (e *Exchange) Retry(ctx context.Context, body []byte) (*Exchange, error) {
	call := &pb.RetryRequest{Request: e.call}
	if e.Request.Stream {
		call.Reply = &pb.RetryRequest_Stream{Stream: body}
	} else {
		call.Reply = &pb.RetryRequest_Payload{Payload: strings.ToValidUTF8(string(body), "\uFFFD")}
	}
	answer, err := e.client.Service.Retry(ctx, call)
	if err != nil || answer.Next == nil {
		return nil, err
	}
	return &Exchange{Request: answer.Next, client: e.client, call: answer.Request}, nil
}
