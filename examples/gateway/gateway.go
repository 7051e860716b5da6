package main

import (
	"context"
	"io"
	"log"
	"net/http"
	"strconv"

	"google.golang.org/grpc/status"

	"dragoman"
	pb "dragoman/gen/dragoman/v1"
)

const maxBodyBytes = 32 << 20

type gateway struct {
	dragoman       *dragoman.Client
	upstream       upstream
	model, profile string
	retries        int
}

// serve returns an error only while nothing has been written to the client.
func (g *gateway) serve(w http.ResponseWriter, r *http.Request, client pb.Format) error {
	ctx := r.Context()
	payload, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		return err
	}
	exchange, err := g.dragoman.TranslateRequest(ctx, dragoman.Request{
		Payload: payload,
		Source:  client,
		Target:  g.upstream.format,
		Model:   g.model,
		Profile: g.profile,
		HTTP:    &pb.Http{Path: r.URL.Path, Headers: meaningful(r.Header)},
	})
	if err != nil {
		return err
	}
	reportRequest(w.Header(), exchange.Request)

	response, err := g.upstream.send(ctx, exchange.Request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// A request for a stream that fails is answered with a whole body.
	if exchange.Request.Stream && response.StatusCode == http.StatusOK {
		return pipe(ctx, w, exchange, response.Body)
	}
	first, err := translateWhole(ctx, exchange, response)
	if err != nil {
		return err
	}

	last, attempts := g.mend(ctx, first)
	w.Header().Set("Dragoman-Attempts", strconv.Itoa(attempts))
	reportReply(w.Header(), last.reply.Checks, last.reply.Diagnostics)
	sendWhole(w, last.reply.Http, last.reply.Payload)
	return nil
}

// An attempt is one whole reply, as the provider sent it and as the client would get it.
type attempt struct {
	exchange *dragoman.Exchange
	body     []byte
	reply    *pb.TranslateResponse
}

func translateWhole(ctx context.Context, exchange *dragoman.Exchange, response *http.Response) (attempt, error) {
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return attempt{}, err
	}
	arrived := &pb.Http{Status: int32(response.StatusCode), Headers: meaningful(response.Header)}
	reply, err := exchange.TranslateReply(ctx, body, arrived)
	return attempt{exchange, body, reply}, err
}

// mend returns the last reply that the model gave, and how many requests were sent. A retry that
// fails must not cost the client the reply that it has already paid for.
func (g *gateway) mend(ctx context.Context, last attempt) (attempt, int) {
	attempts := 1
	for attempts <= g.retries && verdict(last.reply.Checks) != pb.Verdict_VERDICT_VALID {
		exchange, err := last.exchange.Retry(ctx, last.body)
		if err != nil {
			log.Print("no retry could be built: ", cause(err))
		}
		if exchange == nil {
			break
		}
		attempts++
		response, err := g.upstream.send(ctx, exchange.Request)
		if err != nil {
			break
		}
		next, err := translateWhole(ctx, exchange, response)
		response.Body.Close()
		if err != nil || next.reply.Http.GetStatus() != http.StatusOK {
			break
		}
		last = next
	}
	return last, attempts
}

// pipe never retries, since the client has the output by the time it can be checked.
func pipe(ctx context.Context, w http.ResponseWriter, exchange *dragoman.Exchange, body io.Reader) error {
	var last *pb.TranslateStreamResponse
	var diagnostics []*pb.Diagnostic
	for answer, err := range exchange.TranslateStream(ctx, body) {
		if err != nil && last == nil {
			return err
		}
		if err != nil {
			log.Print("a stream broke off: ", cause(err))
			if _, fromDragoman := status.FromError(err); fromDragoman {
				panic(http.ErrAbortHandler) // A clean end would pass half a reply off as a whole one.
			}
			break // The provider hung up, and the client has had its closing events.
		}
		if last == nil {
			w.Header().Set("Trailer", replyHeaders)
			sendHead(w, answer.Http)
		}
		last, diagnostics = answer, append(diagnostics, answer.Diagnostics...)
		// A client that has left cancels ctx, which ends the loop.
		w.Write(answer.GetChunk())
		http.NewResponseController(w).Flush()
	}
	reportReply(w.Header(), last.Checks, diagnostics)
	return nil
}
