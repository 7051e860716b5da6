// Gateway serves OpenAI's Chat and Responses routes and Anthropic's Messages route in front of one
// upstream provider. It is an example to copy: it does not authenticate its own clients.
//
// The environment may give UPSTREAM_API_KEY and DRAGOMAN_TOKEN.
package main

import (
	"crypto/tls"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"dragoman"
	pb "dragoman/gen/dragoman/v1"
)

var routes = map[string]pb.Format{
	"POST /v1/chat/completions": pb.Format_FORMAT_OPENAI_CHAT,
	"POST /v1/responses":        pb.Format_FORMAT_OPENAI_RESPONSES,
	"POST /v1/messages":         pb.Format_FORMAT_ANTHROPIC_MESSAGES,
}

func main() {
	g := gateway{upstream: upstream{key: os.Getenv("UPSTREAM_API_KEY"), format: pb.Format_FORMAT_OPENAI_CHAT}}
	listen := flag.String("listen", "127.0.0.1:8000", "the `address` to serve on")
	address := flag.String("dragoman", "127.0.0.1:50051", "Dragoman's `address`")
	useTLS := flag.Bool("dragoman-tls", false, "reach Dragoman over TLS")
	flag.StringVar(&g.upstream.url, "upstream", "", "the provider's `URL`, without /v1 (required)")
	flag.Func("format", "the provider's `format` (default openai_chat)", g.upstream.setFormat)
	flag.StringVar(&g.model, "model", "", "the model to ask, instead of the one that the client names")
	flag.StringVar(&g.profile, "profile", "", "the provider's profile, instead of the one for its format and model")
	flag.IntVar(&g.retries, "retries", 1, "how often the model is asked to mend invalid output")
	flag.Parse()
	if !strings.HasPrefix(g.upstream.url, "http://") && !strings.HasPrefix(g.upstream.url, "https://") {
		fmt.Fprintln(os.Stderr, "give -upstream, as an http:// or https:// URL")
		flag.Usage()
		os.Exit(2)
	}

	options := dragoman.Options{Token: os.Getenv("DRAGOMAN_TOKEN")}
	if *useTLS {
		options.TLS = &tls.Config{}
	}
	var err error
	if g.dragoman, err = dragoman.New(*address, options); err != nil {
		log.Fatal(err)
	}

	mux := http.NewServeMux()
	for route, format := range routes {
		mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			if err := g.serve(w, r, format); err != nil {
				sendFailure(w, err)
			}
		})
	}
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening on ", listener.Addr())
	server := http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	log.Fatal(server.Serve(listener))
}
