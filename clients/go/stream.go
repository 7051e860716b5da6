package dragoman

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"

	pb "dragoman/gen/dragoman/v1"
)

const readBytes = 64 << 10

// TranslateStream pipes the provider's streamed body through the service. Write each answer's
// GetChunk to the client. The first answer comes before the body is read and has the status and
// headers; the last has the checks and the usage.
//
// If reading the body fails, the stream is still closed in the client's format, and the error
// follows the last answer. The body is read only as fast as the answers are taken.
func (e *Exchange) TranslateStream(ctx context.Context, body io.Reader) iter.Seq2[*pb.TranslateStreamResponse, error] {
	return func(yield func(*pb.TranslateStreamResponse, error) bool) {
		ctx, cancel := context.WithTimeout(ctx, e.client.streamTimeout)
		defer cancel()
		stream, err := e.client.Service.TranslateStream(ctx)
		if err != nil {
			yield(nil, explained(err))
			return
		}
		// Every message gets exactly one answer. When sending fails with io.EOF, Recv has the reason.
		answered := func(err error) bool {
			var answer *pb.TranslateStreamResponse
			if err == nil || err == io.EOF {
				answer, err = stream.Recv()
			}
			return yield(answer, explained(err)) && err == nil
		}

		if !answered(stream.Send(&pb.TranslateStreamRequest{Context: e.Request.Context})) {
			return
		}
		var readErr error
		for buffer := make([]byte, readBytes); readErr == nil; {
			var size int
			if size, readErr = body.Read(buffer); size == 0 {
				continue
			}
			// gRPC may hold on to a message after Send returns.
			chunk := &pb.TranslateStreamRequest_Chunk{Chunk: bytes.Clone(buffer[:size])}
			if !answered(stream.Send(&pb.TranslateStreamRequest{Input: chunk})) {
				return
			}
		}
		if !answered(stream.CloseSend()) {
			return
		}
		// Leaving before the status arrives would count as a cancelled call at the server.
		if _, err := stream.Recv(); err != io.EOF && err != nil {
			yield(nil, explained(err))
		} else if readErr != io.EOF {
			yield(nil, fmt.Errorf("dragoman: reading the provider's stream: %w", readErr))
		}
	}
}
