package main

import (
	"context"
	"errors"
	"net/http"
	"strings"

	pb "dragoman/gen/dragoman/v1"
)

type upstream struct {
	url, key string
	format   pb.Format
}

// Following a redirect could hand the key to another host.
var httpClient = http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (u *upstream) setFormat(name string) error {
	u.format = pb.Format(pb.Format_value["FORMAT_"+strings.ToUpper(name)])
	if u.format == pb.Format_FORMAT_UNSPECIFIED {
		return errors.New("use openai_chat, openai_responses, anthropic_messages, gemini or bedrock_converse")
	}
	return nil
}

// send posts a translated request. Dragoman gives the path and headers; credentials are the gateway's.
func (u *upstream) send(ctx context.Context, translated *pb.TranslateResponse) (*http.Response, error) {
	url := strings.TrimSuffix(u.url, "/") + translated.Http.GetPath()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(translated.Payload))
	if err != nil {
		return nil, err
	}
	for name, value := range translated.Http.GetHeaders() {
		request.Header.Set(name, value)
	}
	switch {
	case u.key == "":
	case u.format == pb.Format_FORMAT_ANTHROPIC_MESSAGES:
		request.Header.Set("X-Api-Key", u.key)
	case u.format == pb.Format_FORMAT_GEMINI:
		request.Header.Set("X-Goog-Api-Key", u.key)
	default:
		request.Header.Set("Authorization", "Bearer "+u.key)
	}
	return httpClient.Do(request)
}
