package main

import (
	"net/http"
	"slices"
	"strings"

	pb "dragoman/gen/dragoman/v1"
)

// What is known only at the end of a reply. After a stream, these are trailers.
const replyHeaders = "Dragoman-Verdict, Dragoman-Reply-Diagnostics"

// Only these go to Dragoman, so credentials never do.
var meaningfulHeaders = []string{
	"anthropic-beta", "anthropic-version", "retry-after", "retry-after-ms", "x-amzn-errortype", "x-should-retry",
}

func meaningful(header http.Header) map[string]string {
	kept := map[string]string{}
	for _, name := range meaningfulHeaders {
		if values := header.Values(name); len(values) > 0 {
			kept[name] = strings.ToValidUTF8(strings.Join(values, ","), "")
		}
	}
	return kept
}

func reportRequest(header http.Header, request *pb.TranslateResponse) {
	weakest := pb.Guarantee_GUARANTEE_UNSPECIFIED
	for _, schema := range request.Schemas {
		weakest = max(weakest, schema.Guarantee)
	}
	if weakest != pb.Guarantee_GUARANTEE_UNSPECIFIED {
		header.Set("Dragoman-Guarantee", word(weakest.String()))
	}
	reportCodes(header, "Dragoman-Request-Diagnostics", request.Diagnostics)
}

func reportReply(header http.Header, checks []*pb.Check, diagnostics []*pb.Diagnostic) {
	if len(checks) > 0 {
		header.Set("Dragoman-Verdict", word(verdict(checks).String()))
	}
	for _, check := range checks {
		diagnostics = append(diagnostics, check.Result.GetDiagnostics()...)
	}
	reportCodes(header, "Dragoman-Reply-Diagnostics", diagnostics)
}

func reportCodes(header http.Header, name string, diagnostics []*pb.Diagnostic) {
	var codes []string
	for _, diagnostic := range diagnostics {
		codes = append(codes, word(diagnostic.Code.String()))
	}
	if slices.Sort(codes); len(codes) > 0 {
		header.Set(name, strings.Join(slices.Compact(codes), ", "))
	}
}

// verdict is that of the first check that did not pass.
func verdict(checks []*pb.Check) pb.Verdict {
	for _, check := range checks {
		if found := check.Result.GetVerdict(); found != pb.Verdict_VERDICT_VALID {
			return found
		}
	}
	return pb.Verdict_VERDICT_VALID
}

// word turns GUARANTEE_POST_HOC into post_hoc.
func word(enumName string) string {
	// A value from a later release has only a number.
	return strings.ToLower(enumName[strings.Index(enumName, "_")+1:])
}
