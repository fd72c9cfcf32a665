package standin

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// A real member has an API server that calls the agent on its own loopback. Here all share one API server and one
// loopback, so this file stands in for both.

var agentClient = &http.Client{Transport: &http.Transport{
	DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // It sends no secret.
}}

// relayWebhook leads the real API server's calls to the first agent that answers, until the context ends.
func (m *Machines) relayWebhook(ctx context.Context, port string) {
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", port))
	if err != nil {
		return // Another node has started the relay.
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		caller, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = caller.Close() }()
			for index := 1; index <= int(m.count.Load()); index++ {
				if agent, err := net.Dial("tcp", net.JoinHostPort(m.ip(index), port)); err == nil {
					defer func() { _ = agent.Close() }()
					go func() { _, _ = io.Copy(agent, caller); _ = agent.Close() }()
					_, _ = io.Copy(caller, agent)
					return
				}
			}
		}()
	}
}

func isQuestionForAgent(r *http.Request) bool {
	return strings.HasSuffix(r.URL.Path, "/pods/planeguard-check/eviction")
}

// askAgent is the admission of the node's own API server, for the one eviction that agents send each other.
func (n *Node) askAgent(w http.ResponseWriter, r *http.Request) {
	eviction, _ := io.ReadAll(r.Body) // The agent refuses what is incomplete.
	review := admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{
		Namespace: strings.Split(r.URL.Path, "/")[4], Name: "planeguard-check", SubResource: "eviction", Object: runtime.RawExtension{Raw: eviction},
	}}
	status := metav1.Status{Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound}
	body, _ := json.Marshal(review)
	if address := n.agentAddress.Load(); address != nil {
		if response, err := agentClient.Post("https://"+*address+"/evictions", "application/json", bytes.NewReader(body)); err == nil {
			defer response.Body.Close()
			if json.NewDecoder(response.Body).Decode(&review) == nil && review.Response.Result != nil {
				status = *review.Response.Result
			}
		}
	}
	status.APIVersion, status.Kind, status.Status = "v1", "Status", metav1.StatusFailure
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // The caller has gone.
}
