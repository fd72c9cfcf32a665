package standin

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// A real member has an API server that calls the agent on its own loopback. Here all share one API server and one
// loopback, so this file stands in for both.

var agentClient = &http.Client{Transport: &http.Transport{
	DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // It sends no secret.
}}

// webhookRoute says which agent the real API server calls.
type webhookRoute struct {
	// node is nil for the first agent that answers.
	node *Node
	// current ends when another route is chosen, and with it the connections that the API server keeps open.
	current context.Context
	end     context.CancelFunc
}

// RunAPIServerOn makes the real API server call only this node's agent, as the node's own API server would. With nil,
// as at first, it calls the first agent that answers.
func (m *Machines) RunAPIServerOn(node *Node) {
	route := &webhookRoute{node: node}
	route.current, route.end = context.WithCancel(context.Background())
	if old := m.route.Swap(route); old != nil {
		old.end()
	}
}

// relayWebhook leads the real API server's calls to an agent, until the context ends.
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
		go m.relayCall(caller, port)
	}
}

func (m *Machines) relayCall(caller net.Conn, port string) {
	hangUp := func() { _ = caller.Close() }
	defer hangUp()
	route := m.route.Load()
	defer context.AfterFunc(route.current, hangUp)()
	for index := 1; index <= int(m.count.Load()); index++ {
		if route.node != nil && route.node.IP != m.ip(index) {
			continue
		}
		if agent, err := net.Dial("tcp", net.JoinHostPort(m.ip(index), port)); err == nil {
			go func() { _, _ = io.Copy(agent, caller); _ = agent.Close() }()
			_, _ = io.Copy(caller, agent)
			return
		}
	}
}

func isQuestionForAgent(r *http.Request) bool {
	return strings.HasSuffix(r.URL.Path, "/pods/planeguard-check/eviction")
}

// askAgent is the admission of the node's own API server, for the one eviction that agents send each other.
func (n *Node) askAgent(w http.ResponseWriter, r *http.Request) {
	eviction, _ := io.ReadAll(r.Body) // The agent refuses what is incomplete.
	review := admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{
		Operation: admissionv1.Create, Resource: metav1.GroupVersionResource{Version: "v1", Resource: "pods"}, SubResource: "eviction",
		Namespace: strings.Split(r.URL.Path, "/")[4], Name: "planeguard-check", DryRun: new(true), Object: runtime.RawExtension{Raw: eviction},
	}}
	status := metav1.Status{Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound}
	if err := n.callAgent(&review); err != nil {
		if name := n.machines.webhookThatFailsClosed(r.Context()); name != "" {
			status = apierrors.NewInternalError(fmt.Errorf("failed calling webhook %q: %w", name, err)).ErrStatus
		}
	} else if review.Response.Result != nil {
		status = *review.Response.Result
	}
	status.APIVersion, status.Kind, status.Status = "v1", "Status", metav1.StatusFailure
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // The caller has gone.
}

// callAgent fills in the review's response.
func (n *Node) callAgent(review *admissionv1.AdmissionReview) error {
	address := n.agentAddress.Load()
	if address == nil {
		return errors.New("the node has had no agent")
	}
	body, _ := json.Marshal(review) // It is plain data.
	response, err := agentClient.Post("https://"+*address+"/evictions", "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(review)
}

// webhookThatFailsClosed returns the name of an agents' webhook whose policy is Fail, or "".
func (m *Machines) webhookThatFailsClosed(ctx context.Context) string {
	list, err := m.client.AdmissionregistrationV1().ValidatingWebhookConfigurations().List(ctx, metav1.ListOptions{LabelSelector: agentLabel})
	if err != nil {
		return ""
	}
	for _, configuration := range list.Items {
		for _, webhook := range configuration.Webhooks {
			if *webhook.FailurePolicy == admissionregistrationv1.Fail {
				return webhook.Name
			}
		}
	}
	return ""
}
