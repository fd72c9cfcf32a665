package guestconn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
)

const (
	dialTimeout = 5 * time.Second
	// maxAnswer has room for a list of 5,000 Nodes.
	maxAnswer = 64 << 20
)

// Connection is a client whose sockets can all be closed.
type Connection struct {
	kubernetes.Interface
	dialer *connrotation.Dialer
}

// Connect sends nothing yet. It makes its own transport, since client-go keeps those that it makes.
func Connect(config *rest.Config) (*Connection, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst, config.UserAgent = 50, 100, "planeguard"
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
	config.WarningHandler = rest.NoWarnings{}
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	c := &Connection{dialer: connrotation.NewDialer((&net.Dialer{Timeout: dialTimeout}).DialContext)}
	transport, err := rest.HTTPWrappersForConfig(config, bounded{utilnet.SetTransportDefaults(&http.Transport{TLSClientConfig: tlsConfig, DialContext: c.dialer.DialContext})})
	if err != nil {
		return nil, err
	}
	c.Interface, err = kubernetes.NewForConfigAndClient(config, &http.Client{
		Transport: transport,
		// A guest must not aim the operator at another address.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	return c, err
}

// Close closes every socket. The connection opens new ones if it is used again.
func (c *Connection) Close() { c.dialer.CloseAll() }

// Probe asks for something that needs the guest's credentials, rights and storage.
func (c *Connection) Probe(ctx context.Context) error {
	_, err := c.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 1})
	return err
}

// bounded keeps a guest from filling the operator's memory with one answer. client-go bounds each event of a watch.
type bounded struct{ next http.RoundTripper }

func (b bounded) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.next.RoundTrip(request)
	if err == nil && (request.URL.Query().Get("watch") != "true" || response.StatusCode != http.StatusOK) {
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswer)
	}
	return response, err
}

// Describe gives a reason and a clause for a failed request, without any of the guest's words.
func Describe(err error) (reason, clause string) {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, unresolved := errors.AsType[*net.DNSError](err)
	switch {
	case apierrors.IsUnauthorized(err):
		return "Unauthorized", "it does not accept the credentials"
	case apierrors.IsForbidden(err):
		return "Forbidden", "the credentials may not list Nodes"
	case answered:
		code := int(status.Status().Code)
		return "BadAnswer", strings.TrimSpace(fmt.Sprintf("it answers HTTP %d %s", code, http.StatusText(code)))
	case untrusted:
		return "Untrusted", "its certificate is not valid for that address, or not from the kubeconfig's authority"
	case unresolved:
		return "NoAnswer", "its name does not resolve"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "NoAnswer", "it refuses connections"
	}
	return "NoAnswer", "it gives no usable answer in time"
}
