// Package guestclient connects to a guest cluster, whose kubeconfig and answers are a tenant's and not to be trusted.
package guestclient

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"syscall"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
)

const dialTimeout = 5 * time.Second

// Connection is a client for node cleanup, whose sockets can all be closed. It lists only through EachNode.
type Connection struct {
	core         coreclient.CoreV1Interface
	coordination coordinationclient.CoordinationV1Interface
	dialer       *connrotation.Dialer
}

// CoreV1 serves Nodes, ConfigMaps and Events.
func (c *Connection) CoreV1() coreclient.CoreV1Interface { return c.core }

// CoordinationV1 serves Leases.
func (c *Connection) CoordinationV1() coordinationclient.CoordinationV1Interface {
	return c.coordination
}

// Connect sends nothing yet.
func Connect(config *rest.Config) (*Connection, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst = 50, 100
	config.UserAgent = "planeguard"
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf
	config.NegotiatedSerializer = singleObjects
	config.WarningHandler = rest.NoWarnings{}
	c := &Connection{dialer: connrotation.NewDialer((&net.Dialer{Timeout: dialTimeout}).DialContext)}
	config.Dial = c.dialer.DialContext
	// This is the default. Setting it keeps the transport out of client-go's cache, which may never free it.
	config.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return bounded{next} })
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	// A guest must not aim the operator at another address.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	group := func(path string, version schema.GroupVersion) (*rest.RESTClient, error) {
		config.APIPath, config.GroupVersion = path, &version
		return rest.RESTClientForConfigAndClient(config, client)
	}
	core, coreErr := group("/api", corev1.SchemeGroupVersion)
	coordination, coordinationErr := group("/apis", coordinationv1.SchemeGroupVersion)
	c.core, c.coordination = coreclient.New(core), coordinationclient.New(coordination)
	return c, errors.Join(coreErr, coordinationErr)
}

// Close closes every socket. The connection opens new ones if it is used again.
func (c *Connection) Close() { c.dialer.CloseAll() }

// Describe gives the reason for a failed request, and a clause with its cause and remedy in none of the guest's words.
func Describe(err error) (reason conditions.Reason, clause string) {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, unresolved := errors.AsType[*net.DNSError](err)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case apierrors.IsUnauthorized(err):
		return "Unauthorized", "it does not accept the credentials; put new ones in the Secret"
	case apierrors.IsForbidden(err):
		return "Forbidden", "the credentials may not list Nodes; grant that right in the guest"
	case answered:
		return "BadAnswer", "it answers " + message.HTTPStatus(status.Status().Code) + "; check the guest's API server"
	case tooLarge || errors.Is(err, errObjectTooLarge):
		return "BadAnswer", "its answer is too large; look for a Node of more than 512 KiB"
	case errors.Is(err, errNotProtobuf):
		return "BadAnswer", "its answer is not a list of Nodes in protobuf; check that the URL is an API server's"
	case untrusted:
		return "Untrusted", "its certificate is not valid; check its names and dates, and the certificate authority"
	case unresolved:
		return "NoAnswer", "its name does not resolve; check the URL and the host's DNS"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "NoAnswer", "it refuses connections; check the URL, and that the guest's API server is running"
	case utilnet.IsTimeout(err):
		return "NoAnswer", "it gives no answer in time; check the guest's API server, and the network to it"
	}
	return "NoAnswer", "the connection fails; check the network to it, that it speaks TLS, and any client certificate"
}
